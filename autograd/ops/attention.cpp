#include "kernels/attention.h"

#include <cmath>

#include "autograd/ops/attention_composed.h"
#include "autograd/ops/sequences.h"
#include "kernels/cuda/cuda.h"

namespace stretto {
namespace {

using detail::conformed;

constexpr const char* kOp = "attention";

Packing samples_of(const Tensor& x) {
  if (x.dim() == 3) return Packing::uniform(x.size(0), x.size(1));
  if (x.dim() != 2 || !detail::is_packed(x)) {
    fail<ShapeError>(
        "attention: needs [batch, length, size], or [tokens, size] with scope().packing set to "
        "those tokens; got {}.",
        x.shape());
  }
  return scope().packing;
}

Packing key_samples_of(const Tensor& x, const Packing& queries, const Packing& given) {
  if (!given.defined()) return samples_of(x);
  if (x.dim() != 2 || x.size(0) != given.tokens() || given.size() != queries.size())
    fail<ShapeError>(
        "attention: key_packing has {} tokens in {} sequences, but the keys are {} and the queries "
        "have {} sequences.",
        given.tokens(), given.size(), x.shape(), queries.size());
  return given;
}

// How many heads of the queries share one head of the keys.
int64_t group_size(const AttentionOptions& options, bool is_joined) {
  const int64_t kv_heads = options.kv_heads.value_or(options.heads);
  if (kv_heads < 1 || options.heads % kv_heads != 0)
    fail<ValueError>("attention: kv_heads must divide the {} heads; got {}.", options.heads,
                     kv_heads);
  if (is_joined && kv_heads != options.heads)
    fail<ValueError>(
        "self_attention: with fewer kv_heads than heads, pass q, k and v apart to attention.");
  return options.heads / kv_heads;
}

Tensor dense_and_aligned(const Tensor& x) {
  const Tensor dense = conformed(x.detach(), x.dtype());
  return kernels::cuda::can_vectorize(0, {array_of(dense)}) ? dense : dense.clone();
}

void note_slow_attention(const Tensor& q, const std::string& reason) {
  if (detail::is_gpu(q.device()))
    kernels::cuda::note_fallback(KernelCall(kOp, q.device()),
                                 formatted("Attention of {}", q.shape()), reason);
}

// One call. Its operands are q, k and v, or one tensor that holds them side by side.
class Call {
 public:
  Call(Saved operands, const AttentionOptions& options)
      : is_joined_(operands.size() == 1),
        queries_(samples_of(operands.front())),
        keys_(key_samples_of(operands.back(), queries_, options.key_packing)),
        width_(operands[0].size(-1) / (is_joined_ ? 3 : 1)),
        options_(options),
        mask_(detail::next_mask(kOp, options.dropout)) {
    options_.key_mask = {};  // the tape keeps it
    const Tensor& q = operands[0];
    detail::require_floating(kOp, q);
    if (options.heads < 1 || width_ == 0 ||
        q.size(-1) % (options.heads * (is_joined_ ? 3 : 1)) != 0)
      fail<ShapeError>("attention: the last size of {} doesn't divide into {}{} heads.", q.shape(),
                       is_joined_ ? "three times " : "", options.heads);
    if (!options.alibi_slopes.empty() && std::ssize(options.alibi_slopes) != options.heads)
      fail<ValueError>("attention: {} heads need as many ALiBi slopes; got {}.", options.heads,
                       options.alibi_slopes.size());
    if (options.sliding_window && *options.sliding_window < 1)
      fail<ValueError>("attention: sliding_window must be positive; got {}.",
                       *options.sliding_window);
    group_ = group_size(options, is_joined_);
    const Tensor& v = operands.back();
    Shape key_shape = detail::with_size(q.shape(), q.dim() - 2, v.size(-2));
    key_shape[q.dim() - 1] /= group_;
    for (const Tensor& other : operands.subspan(1)) {
      detail::require_same_type(kOp, q, "key or value", other);
      detail::require_shape(kOp, "key and the value", other, key_shape, q);
    }
    detail::require_shape(kOp, "key_mask", options.key_mask, v.shape().slice(0, v.dim() - 1), v);
    if (options.key_mask.defined() && options.key_mask.dtype() != DType::boolean)
      fail<DTypeError>("attention: key_mask must be bool; got {}.", options.key_mask.dtype());
  }

  Tensor forward(Saved saved) const {
    const std::vector<Tensor> operands = widened(saved);
    const Tensor& q = operands[0];
    const Tensor y = empty(detail::with_size(q.shape(), q.dim() - 1, width_), options_of(q));
    const KernelCall call(kOp, y.device());
    const kernels::Attention problem = describe(operands, saved.back());
    if (call.is_gpu() && is_decoding(q))
      kernels::cuda::decode_attention(call, problem, array_of(y));
    else kernels::attention_forward(call, problem, array_of(y));
    return conformed(y, saved[0].dtype());
  }

  bool is_decoding(const Tensor& q) const {
    return !scope().grad_enabled && queries_.tokens() == queries_.size() &&
           detail::sequences_of(queries_).longest() == 1 && mask_.p == 0 && q.dtype() != DType::f64;
  }

  // Why a GPU's tensor cores can't take it, or nothing if they can.
  std::string why_not_flash(DType dtype) const {
    const int64_t size = width_ / options_.heads;
    if (size_of(dtype) != 2)
      return formatted("tensor cores take it in 16 bits, which precision auto gives, and not in {}",
                       dtype);
    if (size % kernels::cuda::kVector == 0 && size <= kernels::cuda::kWidestFlashHead) return {};
    return formatted("its heads have {} values, and tensor cores take multiples of {} up to {}",
                     size, kernels::cuda::kVector, kernels::cuda::kWidestFlashHead);
  }

  // It saves the operands and the key mask, and then its output and log-sum-exps.
  Tensor flash(const std::vector<Tensor>& operands, const Tensor& key_mask) const {
    std::vector<Tensor> kept;
    for (const Tensor& x : operands) kept.push_back(dense_and_aligned(x));
    const Tensor& q = operands[0];
    const Tensor y = empty(detail::with_size(q.shape(), q.dim() - 1, width_), options_of(q));
    const Tensor log_totals = empty({queries_.tokens(), options_.heads}, y.device());
    kernels::cuda::flash_attention_forward(KernelCall(kOp, y.device()), describe(kept, key_mask),
                                           array_of(y), array_of(log_totals));
    kept.insert(kept.end(), {key_mask, y, log_totals});
    return record(
        kOp, y, operands, kept, [*this](const Tensor& gradient, Saved saved, Needs /*needs*/) {
          const Saved inputs = saved.first(saved.size() - 3);
          const Saved rest = saved.last(3);
          const Tensor dy = dense_and_aligned(gradient);
          Grads grads;
          for (const Tensor& x : inputs) grads.push_back(empty(x.shape(), options_of(x)));
          kernels::cuda::flash_attention_backward(
              KernelCall(kOp, dy.device()), describe(inputs, rest[0]), array_of(rest[1]),
              array_of(rest[2]), {array_of(dy), part(grads, 0), part(grads, 1), part(grads, 2)});
          return grads;
        });
  }

  // Whether the tape should compute the output again instead of keeping it. For texts this short,
  // that takes about 1% of a transformer's step, and saves about 10% of its activations.
  bool is_cheap() const {
    return options_.causal && options_.dropout == 0 &&
           4 * detail::sequences_of(keys_).longest() <= width_;
  }

  Grads backward(const Tensor& gradient, Saved saved) const {
    const std::vector<Tensor> operands = widened(saved);
    const Tensor dy = conformed(gradient, operands[0].dtype());
    Grads grads;
    for (const Tensor& x : operands)
      grads.push_back(
          empty(detail::with_size(x.shape(), x.dim() - 1, operands[0].size(-1)), options_of(dy)));
    kernels::attention_backward(KernelCall(kOp, dy.device()), describe(operands, saved.back()),
                                {array_of(dy), part(grads, 0), part(grads, 1), part(grads, 2)});
    for (std::size_t i = 1; group_ > 1 && i < grads.size(); ++i) {
      const Shape by_group{keys_.tokens() * options_.heads / group_, group_,
                           width_ / options_.heads};
      grads[i] = sum(grads[i].view(by_group), 1).view(operands[i].shape());
    }
    return grads;
  }

 private:
  // Everything saved except the key mask. Only the reference loops need 16-bit operands widened.
  static std::vector<Tensor> widened(Saved saved) {
    std::vector<Tensor> operands;
    const bool is_reference = !detail::is_gpu(saved[0].device()) &&
                              (scope().backend == Backend::reference || scope().isa == Isa::none);
    for (const Tensor& x : saved.first(saved.size() - 1))
      operands.push_back(conformed(x, is_reference ? kernels::compute_type(x.dtype()) : x.dtype()));
    return operands;
  }

  kernels::Target part(Saved tensors, int64_t which) const {
    if (!is_joined_) return array_of(tensors[which]);
    return array_of(tensors[0]) + (tensors[0].numel() > 0 ? which * width_ : 0);
  }

  kernels::Attention describe(Saved operands, const Tensor& key_mask) const {
    const int64_t head_size = width_ / options_.heads;
    return {options_.heads,
            head_size,
            detail::sequences_of(queries_),
            detail::sequences_of(keys_),
            part(operands, 0),
            part(operands, 1),
            part(operands, 2),
            operands[0].size(-1),
            array_of(key_mask).as<bool>(),
            options_.alibi_slopes.empty() ? nullptr : options_.alibi_slopes.data(),
            options_.scale.value_or(1 / std::sqrt(head_size)),
            options_.causal,
            mask_,
            group_,
            operands.back().size(-1),
            options_.sliding_window.value_or(0)};
  }

  bool is_joined_;
  Packing queries_;
  Packing keys_;
  int64_t width_;
  int64_t group_ = 1;
  AttentionOptions options_;
  kernels::DropoutMask mask_;
};

Tensor attend_composed(const std::vector<Tensor>& operands, const AttentionOptions& options) {
  const bool is_joined = operands.size() == 1;
  const Call checked(is_joined ? operands : std::vector{operands[0], operands[1], operands[1]},
                     options);
  const std::vector<Tensor> qkv = is_joined ? chunk(operands[0], 3, -1) : operands;
  const Tensor& v = qkv[2];
  if (detail::with_size(qkv[1].shape(), qkv[1].dim() - 1, v.size(-1)) != v.shape() ||
      v.size(-1) % options.kv_heads.value_or(options.heads) != 0)
    fail<ShapeError>(
        "attention: the key and the value may differ only in the size of a head; got {} and {}.",
        qkv[1].shape(), v.shape());
  if (options.soft_cap && !(*options.soft_cap > 0))
    fail<ValueError>("attention: soft_cap must be positive; got {}.", *options.soft_cap);
  note_slow_attention(
      qkv[0], "with an attn_mask, a soft cap or a value size of its own, it stores its scores");
  return detail::composed_attention(qkv[0], qkv[1], v, options);
}

Tensor attend(std::vector<Tensor> operands, const AttentionOptions& options) {
  for (Tensor& operand : operands) operand = detail::autocast(operand);
  const bool has_own_value_size =
      operands.size() == 3 && operands[1].size(-1) != operands[2].size(-1);
  if (options.attn_mask.defined() || options.soft_cap || has_own_value_size || detail::is_tracing())
    return attend_composed(operands, options);
  const detail::InProduct product(operands[0].device());
  const Call call(operands, options);
  std::vector<Tensor> kept = operands;
  kept.push_back(
      conformed(detail::operand_on(kOp, operands[0].device(), options.key_mask), DType::boolean));
  if (detail::is_gpu(operands[0].device()) && !call.is_decoding(operands[0])) {
    const std::string reason = call.why_not_flash(operands[0].dtype());
    if (reason.empty()) return call.flash(operands, kept.back());
    note_slow_attention(operands[0], reason);
  }
  const auto forward = [call](Saved saved) { return call.forward(saved); };
  return record(
      kOp, forward(kept), operands, kept,
      [call](const Tensor& dy, Saved saved, Needs /*needs*/) { return call.backward(dy, saved); },
      call.is_cheap() ? Rebuild(forward) : Rebuild());
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  return attend({q, k, v}, options);
}

Tensor self_attention(const Tensor& qkv, const AttentionOptions& options) {
  return attend({qkv}, options);
}

Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    AttentionOptions options) {
  const auto joined = [](const Tensor& x) {
    if (x.dim() != 4)
      fail<ShapeError>("scaled_dot_product_attention: needs [batch, heads, length, size]; got {}.",
                       x.shape());
    return x.transpose(1, 2).flatten(2);
  };
  const std::vector<Tensor> operands{joined(q), joined(k), joined(v)};
  options.heads = q.size(1);
  return attend(operands, options)
      .reshape({q.size(0), q.size(2), q.size(1), v.size(3)})
      .transpose(1, 2);
}

}  // namespace stretto
