#include "autograd/ops/attention_composed.h"

#include <cmath>
#include <limits>

#include "autograd/ops/sequences.h"

namespace stretto::detail {
namespace {

// [batch, heads, length, size]. An exported graph keeps its padding, so there this is only a view.
Tensor split_heads(Tensor x, const Packing& packing, int64_t heads) {
  if (x.dim() == 2) {
    const int64_t length = sequences_of(packing).longest();
    x = is_tracing() ? x.reshape({packing.size(), length, x.size(1)}) : unpack(x, packing, length);
  }
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

// How many places each query is after each key. The last query stands at the last key.
Tensor query_leads(const Shape& scores, const Packing& queries, const Packing& own_keys) {
  const Tensor leads = arange(scores[2]).unsqueeze(1) - arange(scores[3]);
  if (!own_keys.defined()) return leads + (scores[3] - scores[2]);
  const Tensor extra_keys =
      sum(real_tokens(own_keys, scores[3]), 1) - sum(real_tokens(queries, scores[2]), 1);
  return leads + extra_keys.view({scores[0], 1, 1, 1});
}

Tensor both(const Tensor& mask, const Tensor& other) {
  return mask.defined() ? mask & other : other;
}

}  // namespace

Tensor composed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options) {
  const AttentionOptions& o = options;
  const Packing queries = scope().packing;
  const Packing keys = o.key_packing.defined() ? o.key_packing : queries;
  const Override padded(scope().packing, Packing());
  const int64_t kv_heads = o.kv_heads.value_or(o.heads);
  const auto shared_heads = [&](const Tensor& x) {
    const Tensor own = split_heads(x, keys, kv_heads);
    return kv_heads == o.heads
               ? own
               : index_select(own, 1, floor_divide(arange(o.heads), o.heads / kv_heads));
  };
  const int64_t head_size = q.size(-1) / o.heads;
  Tensor scores = matmul(split_heads(q, queries, o.heads), shared_heads(k).t());
  scores =
      scores.to(kernels::compute_type(scores.dtype())) * o.scale.value_or(1 / std::sqrt(head_size));
  if (o.soft_cap) scores = *o.soft_cap * tanh(scores / *o.soft_cap);
  const Shape shape = scores.shape();

  const Tensor leads = query_leads(shape, queries, o.key_packing);
  if (!o.alibi_slopes.empty())
    scores = scores - tensor(o.alibi_slopes, options_of(scores)).view({o.heads, 1, 1}) * abs(leads);
  Tensor is_seen = k.dim() == 2 ? real_tokens(keys, shape[3]) : o.key_mask;
  if (k.dim() == 2 && o.key_mask.defined())
    is_seen = unpack(o.key_mask.to(DType::i64), keys, shape[3]) != 0;
  if (is_seen.defined()) is_seen = is_seen.reshape({shape[0], 1, 1, shape[3]});
  if (o.causal) is_seen = both(is_seen, leads >= 0);
  if (o.sliding_window) is_seen = both(is_seen, abs(leads) < *o.sliding_window);
  if (const Tensor& mask = o.attn_mask; mask.defined()) {
    if (!broadcasts_to(mask.shape(), shape) ||
        (!is_floating(mask.dtype()) && mask.dtype() != DType::boolean))
      fail<ShapeError>(
          "attention: attn_mask must be bool or floating, and broadcast to {}; got {} {}.", shape,
          mask.dtype(), mask.shape());
    if (is_floating(mask.dtype())) scores = scores + mask;
    is_seen = both(is_seen, is_floating(mask.dtype()) ? mask != -INFINITY : mask);
  }

  // A finite number hides a key, so that a query with none gives no NaN.
  if (is_seen.defined()) scores = where(is_seen, scores, std::numeric_limits<float>::lowest());
  Tensor weights = softmax(scores, 3);
  if (is_seen.defined()) weights = weights * any(is_seen, -1, true);
  const Tensor y =
      matmul(dropout(weights, o.dropout).to(v.dtype()), shared_heads(v)).transpose(1, 2).flatten(2);
  return q.dim() == 2 ? pack(y, queries) : y;
}

}  // namespace stretto::detail
