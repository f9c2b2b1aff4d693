#include "stretto/nn/transformer.h"

#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/stateless.h"

namespace stretto {

std::pair<Tensor, Tensor> models::KeyValueCache::extend(const Tensor& keys, const Tensor& values) {
  const int64_t first = length_;
  const int64_t end = first + keys.size(1);
  if (!rows_.defined() || end > rows_.size(1)) {
    const Tensor larger = empty({2, 2 * end, keys.size(2)}, options_of(keys));
    if (first > 0) larger.slice(1, 0, first).copy_(rows_.slice(1, 0, first));
    rows_ = larger;
  }
  rows_[0].slice(0, first, end).copy_(keys[0]);
  rows_[1].slice(0, first, end).copy_(values[0]);
  length_ = end;
  return {rows_[0].slice(0, 0, end).unsqueeze(0), rows_[1].slice(0, 0, end).unsqueeze(0)};
}

namespace nn {

Module activation_layer(Activation kind) {
  if (kind == Activation::none) return Identity();
  if (kind == Activation::relu) return ReLU();
  if (kind == Activation::silu) return SiLU();
  return GELU({.approximate = kind == Activation::gelu_tanh});
}

TransformerBlock::TransformerBlock(const TransformerBlockOptions& options)
    : norm_first_(options.norm_first), names_(options.names) {
  const int64_t width = options.width;
  if (const int64_t heads = options.attention.heads; heads < 1 || width % heads != 0)
    fail<ValueError>("TransformerBlock: the number of heads must divide the width {}; got {}.",
                     width, heads);
  const int64_t hidden = options.mlp.width.value_or(4 * width);
  LinearOptions to_residual = options.linear;
  if (options.output_stddev) to_residual.stddev = options.output_stddev;

  if (options.fused_qkv) {
    qkv = Linear(width, 3 * width, options.linear);
  } else {
    for (Module* part : {&query, &key, &value}) *part = Linear(width, width, options.linear);
  }
  attention = Attention(options.attention);
  attention_output = Linear(width, width, to_residual);
  attention_dropout = Dropout(options.attention_output_dropout);
  intermediate = Linear(width, hidden, options.linear);
  activation = activation_layer(options.mlp.activation);
  output = Linear(hidden, width, to_residual);
  output_dropout = Dropout(options.mlp.dropout);
  for (Module* norm : {&attention_norm, norm_first_ ? &mlp_norm : &output_norm})
    *norm = options.norm.defined() ? options.norm.clone() : Module(LayerNorm(width));
}

Tensor TransformerBlock::attend(const Tensor& x, models::KeyValueCache* cache) const {
  const auto input = [&] { return norm_first_ ? attention_norm(x) : x; };
  std::vector<Tensor> parts;
  if (qkv.defined()) {
    const Tensor fused = qkv(input());
    if (cache == nullptr) return attention(fused);
    parts = chunk(fused, 3, -1);
  } else {
    const Tensor shared = input();
    parts = {query(shared), key(shared), value(shared)};
  }
  if (cache != nullptr) std::tie(parts[1], parts[2]) = cache->extend(parts[1], parts[2]);
  return attention(NamedTensors{{"query", parts[0]}, {"key", parts[1]}, {"value", parts[2]}});
}

Tensor TransformerBlock::after_attention(const Tensor& x, const Tensor& attended) const {
  // Sequential fuses the activation into the linear layer.
  Sequential expand{intermediate, activation};
  if (norm_first_) {
    const Tensor h = x + attention_dropout(attention_output(attended));
    return h + output_dropout(output(expand.forward(mlp_norm(h))));
  }
  const Tensor h = add_and_norm(x, attention_output(attended), attention_dropout, attention_norm);
  return add_and_norm(h, output(expand.forward(h)), output_dropout, output_norm);
}

Tensor TransformerBlock::forward_at(const Tensor& x, const models::TokenSubset& wanted) const {
  const Tensor attended = attend(x);
  const Override fewer(scope().packing, wanted.packing);
  return after_attention(x[wanted.rows], attended[wanted.rows]);
}

Tensor TransformerBlock::forward_cached(const Tensor& x, models::KeyValueCache& cache) const {
  return after_attention(x, attend(x, &cache));
}

// Members are listed in the order in which they run.
void TransformerBlock::members(Members& list) {
  if (norm_first_) list.child(names_.attention_norm, attention_norm);
  list.child(names_.qkv, qkv);
  list.child(names_.query, query);
  list.child(names_.key, key);
  list.child(names_.value, value);
  list.child(names_.attention, attention);
  list.child(names_.attention_output, attention_output);
  list.child(names_.attention_dropout, attention_dropout);
  if (!norm_first_) list.child(names_.attention_norm, attention_norm);
  list.child(names_.mlp_norm, mlp_norm);
  list.child(names_.intermediate, intermediate);
  list.child(names_.activation, activation);
  list.child(names_.output, output);
  list.child(names_.output_dropout, output_dropout);
  list.child(names_.output_norm, output_norm);
}

}  // namespace nn
}  // namespace stretto
