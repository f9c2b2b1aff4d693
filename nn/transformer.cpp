#include "stretto/nn/transformer.h"

#include <algorithm>

#include "autograd/ops/autocast.h"
#include "autograd/ops/layer_norm.h"
#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/stateless.h"
#include "tensor/tracing.h"

namespace stretto {

std::pair<Tensor, Tensor> models::KeyValueCache::extend(const Tensor& keys, const Tensor& values,
                                                        std::optional<int64_t> sliding_window) {
  const int64_t oldest =
      sliding_window ? std::clamp(length_ + 1 - *sliding_window, first_, length_) : first_;
  const int64_t end = length_ + keys.size(1);
  const auto tokens = [this](const Tensor& rows, int64_t from, int64_t to) {
    return rows.slice(1, from - first_, to - first_);
  };
  if (!keys_.defined() || end - first_ > keys_.size(1)) {
    const auto with_room = [&](const Tensor& rows, const Tensor& added) {
      Tensor larger = empty({1, 2 * (end - oldest), added.size(2)}, options_of(added));
      if (oldest < length_)
        larger.slice(1, 0, length_ - oldest).copy_(tokens(rows, oldest, length_));
      return larger;
    };
    std::tie(keys_, values_) = std::pair(with_room(keys_, keys), with_room(values_, values));
    first_ = oldest;
  }
  tokens(keys_, length_, end).copy_(keys);
  tokens(values_, length_, end).copy_(values);
  length_ = end;
  return {tokens(keys_, oldest, end), tokens(values_, oldest, end)};
}

namespace nn {
namespace {

int64_t checked_head_size(const TransformerBlockOptions& o) {
  const int64_t heads = o.attention.heads;
  if (heads < 1 || (!o.head_size && o.width % heads != 0))
    fail<ValueError>("TransformerBlock: the number of heads must divide the width {}; got {}.",
                     o.width, heads);
  const int64_t kv_heads = o.attention.kv_heads.value_or(heads);
  if (kv_heads < 1 || heads % kv_heads != 0 || (o.fused_qkv && kv_heads != heads))
    fail<ValueError>(
        "TransformerBlock: kv_heads must divide the {} heads, and with fused_qkv equal them; got "
        "{}.",
        heads, kv_heads);
  const int64_t size = o.head_size.value_or(o.width / heads);
  if (!o.rope_frequencies.empty() && 2 * std::ssize(o.rope_frequencies) != size)
    fail<ValueError>("TransformerBlock: {} rope_frequencies need heads of twice that size; got {}.",
                     o.rope_frequencies.size(), size);
  return size;
}

// Each token's place in its own text, for a batch or for packed tokens.
Tensor token_positions(const Tensor& x, int64_t first) {
  const Packing texts = x.dim() == 3 ? Packing({x.size(1)}) : scope().packing;
  if (stretto::detail::is_tracing())  // all the texts have one length
    return pack(arange(texts.length(0)).expand({texts.size(), texts.length(0)}), texts);
  std::vector<int64_t> positions;
  for (int64_t text = 0; text < texts.size(); ++text) {
    for (int64_t i = 0; i < texts.length(text); ++i) positions.push_back(first + i);
  }
  return tensor(positions);
}

Tensor apply_if_defined(const Module& module, const Tensor& x) {
  return module.defined() ? module(x) : x;
}

// The norm's arguments, if it can write its result in the 16 bits that a GPU's products take.
std::optional<stretto::detail::RowNorm> as_narrowing(const Module& norm, const Tensor& x) {
  if (!stretto::detail::narrows_products(x.device()) || stretto::detail::is_tracing())
    return std::nullopt;
  if (const auto* layer = norm.as<LayerNorm>();
      layer != nullptr && layer->normalized_shape.size() == 1)
    return {{false, layer->normalized_shape[0], layer->weight, layer->bias, layer->eps}};
  if (const auto* rms = norm.as<RMSNorm>();
      rms != nullptr && rms->normalized_shape.size() == 1 && !rms->options.zero_centered)
    return {{true, rms->normalized_shape[0], rms->weight, {}, rms->options.eps}};
  return std::nullopt;
}

// A pre-norm branch's input.
Tensor normed(const Module& norm, const Tensor& x) {
  const auto arguments = as_narrowing(norm, x);
  return arguments ? stretto::detail::norm_for_products(x, *arguments) : norm(x);
}

// x + dropout(branch), and that as the next branch's input.
std::pair<Tensor, Tensor> added_and_normed(const Tensor& x, const Tensor& branch,
                                           const Module& dropout, const Module& norm) {
  const auto* mask = dropout.as<Dropout>();
  if (const auto arguments = as_narrowing(norm, x); arguments && mask != nullptr) {
    const auto site = mask->keyed();
    return stretto::detail::add_and_norm_for_products(x, branch, mask->is_training() ? mask->p : 0,
                                                      *arguments);
  }
  const Tensor total = x + dropout(branch);
  return {total, normed(norm, total)};
}

// Whether they are linear layers of one shape that are training.
bool can_join(const std::vector<Module>& layers) {
  const auto* first = layers[0].as<Linear>();
  return first != nullptr && std::ranges::all_of(layers, [&](const Module& module) {
           const auto* layer = module.as<Linear>();
           return layer != nullptr && is_tracked(layer->weight) &&
                  layer->weight.shape() == first->weight.shape() &&
                  layer->bias.defined() == first->bias.defined();
         });
}

// Their results side by side. One GEMM reads x once, and writes its gradient once.
Tensor as_one_linear(const std::vector<Module>& layers, const Tensor& x) {
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  for (const Module& layer : layers) {
    weights.push_back(layer.as<Linear>()->weight);
    biases.push_back(layer.as<Linear>()->bias);
  }
  return linear(x, cat(weights), biases[0].defined() ? cat(biases) : Tensor());
}

}  // namespace

Module activation_layer(Activation kind) {
  if (kind == Activation::none) return Identity();
  if (kind == Activation::relu) return ReLU();
  if (kind == Activation::silu) return SiLU();
  return GELU({.approximate = kind == Activation::gelu_tanh});
}

TransformerBlock::TransformerBlock(const TransformerBlockOptions& options)
    : rope_frequencies(options.rope_frequencies),
      norm_first_(options.norm_first),
      head_size_(checked_head_size(options)),
      names_(options.names) {
  if (options.sandwich_norms && !norm_first_)
    fail<ValueError>("TransformerBlock: sandwich_norms needs norm_first.");
  const int64_t width = options.width;
  const auto projection = [&](int64_t outputs, std::optional<bool> bias) {
    return Linear(width, outputs, {bias.value_or(options.linear.bias), options.linear.stddev});
  };
  const auto to_residual = [&](int64_t inputs, std::optional<bool> bias) {
    return Linear(inputs, width,
                  {bias.value_or(options.linear.bias),
                   options.output_stddev ? options.output_stddev : options.linear.stddev});
  };
  const auto new_norm = [&] {
    return options.norm.defined() ? options.norm.clone() : Module(LayerNorm(width));
  };

  const int64_t heads = options.attention.heads;
  if (options.fused_qkv) {
    qkv = projection(3 * heads * head_size_, options.qkv_bias);
  } else {
    query = projection(heads * head_size_, options.qkv_bias);
    for (Module* part : {&key, &value})
      *part = projection(options.attention.kv_heads.value_or(heads) * head_size_, options.qkv_bias);
  }
  attention = Attention(options.attention);
  attention_output = to_residual(heads * head_size_, {});
  attention_dropout = Dropout(options.attention_output_dropout);

  const int64_t hidden = options.mlp.width.value_or(4 * width);
  if (options.mlp.gated) gate = projection(hidden, options.mlp.bias);
  intermediate = projection(hidden, options.mlp.bias);
  activation = activation_layer(options.mlp.activation);
  output = to_residual(hidden, options.mlp.bias);
  output_dropout = Dropout(options.mlp.dropout);

  for (Module* norm : {&attention_norm, norm_first_ ? &mlp_norm : &output_norm}) *norm = new_norm();
  if (options.sandwich_norms) {
    for (Module* norm : {&attention_branch_norm, &mlp_branch_norm}) *norm = new_norm();
  }
  if (options.qk_norm.defined()) {
    for (Module* norm : {&query_norm, &key_norm}) *norm = options.qk_norm.clone();
  }
}

Tensor TransformerBlock::attention_input(const Tensor& x) const {
  return norm_first_ ? normed(attention_norm, x) : x;
}

TransformerBlock::Projections TransformerBlock::project(const Tensor& x,
                                                        const Tensor& positions) const {
  const Tensor input = attention_input(x);
  const std::vector<Tensor> parts = qkv.defined()
                                        ? chunk(qkv(input), 3, -1)
                                        : std::vector{query(input), key(input), value(input)};
  const auto prepared = [&](Tensor heads, const Module& norm) {
    if (norm.defined())
      heads = norm(heads.reshape({heads.numel() / head_size_, head_size_})).reshape(heads.shape());
    return rope_frequencies.empty() ? heads : rotary_embedding(heads, positions, rope_frequencies);
  };
  return {prepared(parts[0], query_norm), prepared(parts[1], key_norm), parts[2]};
}

Tensor TransformerBlock::attend(const Tensor& x, models::KeyValueCache* cache) const {
  const bool rotates = !rope_frequencies.empty();
  if (cache == nullptr && !rotates && !query_norm.defined() && !key_norm.defined()) {
    if (qkv.defined()) return attention(qkv(attention_input(x)));
    if (stretto::detail::narrows_products(x.device()) && attention.as<Attention>() != nullptr &&
        can_join({query, key, value}))
      return attention(as_one_linear({query, key, value}, attention_input(x)));
  }
  auto [q, k, v] =
      project(x, rotates ? token_positions(x, cache != nullptr ? cache->length() : 0) : Tensor());
  if (cache != nullptr) {
    const auto* plain = attention.as<Attention>();
    std::tie(k, v) =
        cache->extend(k, v, plain != nullptr ? plain->options.sliding_window : std::nullopt);
  }
  return attention(NamedTensors{{"query", q}, {"key", k}, {"value", v}});
}

Tensor TransformerBlock::feed_forward(const Tensor& x) const {
  // Sequential fuses the activation into the linear layer.
  if (!gate.defined()) return output(Sequential{intermediate, activation}.forward(x));
  const auto* fusable = activation.as<FusableActivation>();
  const Tensor gates = gate(x);
  return output(fusable != nullptr ? gated_activation(gates, intermediate(x), fusable->kind)
                                   : activation(gates) * intermediate(x));
}

Tensor TransformerBlock::after_attention(const Tensor& x, const Tensor& attended) const {
  if (norm_first_) {
    const auto [h, input] =
        added_and_normed(x, apply_if_defined(attention_branch_norm, attention_output(attended)),
                         attention_dropout, mlp_norm);
    return h + output_dropout(apply_if_defined(mlp_branch_norm, feed_forward(input)));
  }
  const Tensor h = add_and_norm(x, attention_output(attended), attention_dropout, attention_norm);
  return add_and_norm(h, feed_forward(h), output_dropout, output_norm);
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
  list.child(names_.query_norm, query_norm);
  list.child(names_.key_norm, key_norm);
  list.child(names_.attention, attention);
  list.child(names_.attention_output, attention_output);
  list.child(names_.attention_branch_norm, attention_branch_norm);
  list.child(names_.attention_dropout, attention_dropout);
  if (!norm_first_) list.child(names_.attention_norm, attention_norm);
  list.child(names_.mlp_norm, mlp_norm);
  list.child(names_.gate, gate);
  list.child(names_.intermediate, intermediate);
  list.child(names_.activation, activation);
  list.child(names_.output, output);
  list.child(names_.mlp_branch_norm, mlp_branch_norm);
  list.child(names_.output_dropout, output_dropout);
  list.child(names_.output_norm, output_norm);
}

}  // namespace nn
}  // namespace stretto
