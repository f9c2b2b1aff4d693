// A language model's head and its loss as one op, so that the logits exist only a chunk at a time.
// Each chunk's gradients are taken at once, in the forward pass, so no GEMM is computed twice.
#include <algorithm>
#include <cmath>

#include "autograd/ops/gemm.h"
#include "kernels/cuda/cuda.h"
#include "kernels/softmax.h"
#include "tensor/quantized.h"

namespace stretto {
namespace {

using detail::conformed;
using detail::gemm_into;

constexpr const char* kHeadLoss = "linear_cross_entropy";
constexpr int64_t kIgnoredLabel = -100;
constexpr int64_t kClassesInChunk = 2048;

// The operands, off the tape. On a CPU they are in the compute type, though the weight may be
// compact.
struct ScoredHead {
  Tensor x, weight, bias, labels;
  double label_smoothing;
  kernels::cuda::HeadLogits logits;
};

// For a GPU, with rows of zeros added if that aligns the logits' rows, which tensor cores need.
Tensor padded_factor(const Tensor& rows) {
  if (!rows.defined() || rows.size(0) % kernels::cuda::kVector == 0) return detail::as_factor(rows);
  const Tensor values = detail::is_quantized(rows) ? detail::widened(rows) : rows.detach();
  const int64_t count = rows.size(0);
  Tensor padded = empty(detail::with_size(values.shape(), 0, kernels::round_up(count, 64)),
                        detail::product_options(values));
  padded.slice(0, 0, count).copy_(values);
  padded.slice(0, count).zero_();
  return padded;
}

// A CPU's logits stay f32. A GPU's are in the type that the precision stores.
ScoredHead as_multiplied(ScoredHead head, DType wide, bool is_compact) {
  if (!detail::is_gpu(head.x.device())) {
    if (!is_compact || wide != DType::f32)
      head.weight = conformed(detail::widened(head.weight), wide);
    head.x = conformed(head.x, wide);
    head.bias = conformed(head.bias, wide);
    return head;
  }
  const bool narrows = scope().product_precision != Precision::fp32 && wide == DType::f32;
  head.x = narrows ? detail::as_factor(head.x) : conformed(head.x, wide);
  head.weight = padded_factor(head.weight);
  head.bias = conformed(padded_factor(head.bias), head.x.dtype());
  // Most probabilities would be subnormal in f16.
  if (head.x.dtype() == DType::f16) head.logits.gradient_scale = 0x1p14;
  return head;
}

// Where to write the gradients of the summed loss. Those that aren't needed are undefined.
struct HeadGradients {
  Tensor dx, dweight, dbias;
};

// Each row's loss, from a chunk of rows at a time.
Tensor losses_by_rows(const ScoredHead& head, const HeadGradients& g) {
  const int64_t count = head.x.size(0);
  // A chunk takes about half the weight's memory: enough rows to amortise reading the weight.
  // A GPU needs more to be kept busy.
  const int64_t least_rows = detail::is_gpu(head.x.device()) ? 8192 : 128;
  const int64_t chunks = kernels::divide_up(count, std::max(head.x.size(1) / 2, least_rows));
  const int64_t chunk = kernels::divide_up(count, std::max<int64_t>(chunks, 1));
  const bool needs_gradient = g.dx.defined() || g.dweight.defined() || g.dbias.defined();
  Tensor losses = empty({count}, {kernels::compute_type(head.x.dtype()), head.x.device()});
  for (int64_t first = 0; first < count; first += chunk) {
    const Tensor part = head.x.slice(0, first, first + chunk);
    const Tensor logits = empty({part.size(0), head.weight.size(0)}, options_of(part));
    detail::linear_into(logits, part, head.weight, {head.bias});
    const kernels::Logits scores{array_of(logits), logits.size(0), logits.size(1)};
    const kernels::Labels labels{array_of(head.labels).as<int64_t>() + first, kIgnoredLabel,
                                 head.label_smoothing};
    const kernels::Target dlogits = needs_gradient ? array_of(logits) : kernels::Target();
    if (const KernelCall call(kHeadLoss, part.device()); call.is_gpu())
      kernels::cuda::head_cross_entropy(call, scores, head.logits, labels, array_of(losses) + first,
                                        dlogits);
    else kernels::cross_entropy_forward(call, scores, labels, array_of(losses) + first, dlogits);
    if (g.dx.defined())
      detail::input_gradient_into(g.dx.slice(0, first, first + chunk), logits, head.weight);
    if (g.dweight.defined()) gemm_into(g.dweight, logits.t(), part, {.accumulate = first > 0});
    if (g.dbias.defined())
      g.dbias.add_(detail::gradients_before(Activation::none, logits, {}, true).second);
  }
  return losses;
}

// The same for a frozen head with no bias and no smoothing, from a chunk of classes at a time. It
// reads the weight only once, and its memory doesn't grow with the vocabulary.
//
// A row's gradient is the mean of the weight's rows under the softmax, less its label's row. Like
// attention's output, that mean can be accumulated with an online softmax (Milakov and Gimelshein,
// 2018).
Tensor losses_by_classes(const ScoredHead& head, const Tensor& dx) {
  const Tensor& x = head.x;
  const Tensor is_scored = (head.labels != kIgnoredLabel).unsqueeze(1);
  const Tensor label_rows =
      embedding(where(is_scored.squeeze(1), head.labels, 0), head.weight).to(x.dtype());
  Tensor log_total = full({x.size(0), 1}, -INFINITY, options_of(x));
  Tensor mean_row = zeros_like(x);
  Tensor label_logits = zeros_like(log_total);  // rounded as the others are, so no loss is negative
  for (int64_t first = 0; first < head.weight.size(0); first += kClassesInChunk) {
    const Tensor part = head.weight.slice(0, first, first + kClassesInChunk);
    const Tensor logits = empty({x.size(0), part.size(0)}, options_of(x));
    detail::linear_into(logits, x, part);
    const Tensor column = head.labels.unsqueeze(1) - first;
    label_logits =
        where(column >= 0, gather(logits, 1, clamp(column, 0, part.size(0) - 1)), label_logits);
    const Tensor shares = softmax(logits, 1);
    // Any logit and its share give the chunk's log-sum-exp. The largest share never underflows.
    const Tensor log_part = amax(logits, {1}, true) - log(amax(shares, {1}, true));
    log_total = logsumexp(cat({log_total, log_part}, 1), {1}, true);
    if (!dx.defined()) continue;
    detail::input_gradient_into(dx, shares, part);
    mean_row = lerp(mean_row, dx, exp(log_part - log_total));
  }
  if (dx.defined()) dx.copy_(where(is_scored, mean_row - label_rows, 0));
  return where(is_scored, log_total - label_logits, 0);
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const Tensor& labels, double label_smoothing) {
  constexpr const char* kOp = kHeadLoss;
  detail::require_floating(kOp, x);
  const Shape shape = detail::logical_shape(weight);
  if (x.dim() != 2 || shape.size() != 2 || x.size(1) != shape[1])
    fail<ShapeError>("{}: needs an input [rows, size] and a weight [classes, size]; got {} and {}.",
                     kOp, x.shape(), shape);
  detail::require_on(kOp, x.device(), weight);
  detail::require_shape(kOp, "bias", bias, {weight.size(0)}, x);
  detail::require_shape(kOp, "labels", labels, {x.size(0)}, x);
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    fail<ValueError>("{}: label_smoothing must be from 0 to 1; got {}.", kOp, label_smoothing);

  const detail::InProduct product(x.device());
  const DType dtype = kernels::compute_type(result_type({x, weight}));
  const TensorOptions wide{dtype, x.device()};
  const ScoredHead head = as_multiplied({x.detach(),
                                         weight.detach(),
                                         bias.defined() ? bias.detach() : bias,
                                         detail::as_indices(kOp, labels, x.device()),
                                         label_smoothing,
                                         {shape[0]}},
                                        dtype, detail::is_compact(weight));
  const int64_t count = x.size(0);
  const Shape padded{head.weight.size(0), shape[1]};
  const Tensor dx = is_tracked(x) ? empty(x.shape(), wide) : Tensor();
  const Tensor dweight =
      is_tracked(weight) ? (count > 0 ? empty(padded, wide) : zeros(padded, wide)) : Tensor();
  const Tensor dbias = is_tracked(bias) ? zeros({padded[0]}, wide) : Tensor();

  const bool goes_by_classes = !weight.requires_grad() && !bias.defined() && label_smoothing == 0 &&
                               shape[0] > kClassesInChunk && count > 0 &&
                               !detail::is_gpu(x.device());
  const Tensor losses =
      goes_by_classes ? losses_by_classes(head, dx) : losses_by_rows(head, {dx, dweight, dbias});
  const auto unpadded = [&](const Tensor& rows) {
    return rows.defined() ? rows.slice(0, 0, shape[0]) : rows;
  };
  return record(kOp, sum(losses), {x, weight, bias}, save(dx, unpadded(dweight), unpadded(dbias)),
                [scale = head.logits.gradient_scale](const Tensor& dy, Saved saved, Needs needs) {
                  const Tensor factor = scale == 1 ? dy : dy / scale;
                  Grads grads(3);
                  for (std::size_t i = 0; i < grads.size(); ++i) {
                    if (needs[i])  // the weight's is as large as the weight
                      grads[i] =
                          saved[i].is_sole_owner() ? saved[i].mul_(factor) : saved[i] * factor;
                  }
                  return grads;
                });
}

}  // namespace stretto
