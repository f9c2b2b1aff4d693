#include "stretto/nn/gpt2.h"

#include <cmath>

#include "nn/models/text/transformer_parts.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/losses.h"

namespace stretto::models {
namespace {

nn::Module norm_layer(const Gpt2Config& config) {
  return nn::LayerNorm(config.n_embd, {.eps = config.layer_norm_epsilon});
}

nn::Module projection_in(const Gpt2Config& config, int64_t outputs) {
  return nn::Linear(config.n_embd, outputs, {.stddev = config.initializer_range});
}

// These all add to one stream, so they start smaller the more there are.
nn::Module projection_out(const Gpt2Config& config, int64_t inputs) {
  return nn::Linear(inputs, config.n_embd,
                    {.stddev = config.initializer_range / std::sqrt(2 * config.n_layer)});
}

double attention_scale(const Gpt2Config& config, int64_t index) {
  const int64_t head_size = config.n_embd / config.n_head;
  return (config.scale_attn_weights ? 1 / std::sqrt(head_size) : 1) /
         static_cast<double>(config.scale_attn_by_inverse_layer_idx ? index + 1 : 1);
}

}  // namespace

std::pair<Tensor, Tensor> KeyValueCache::extend(const Tensor& keys, const Tensor& values) {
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

Gpt2Block::Gpt2Block(const Gpt2Config& config, int64_t index)
    : attention_norm(norm_layer(config)),
      qkv(projection_in(config, 3 * config.n_embd)),
      attention(nn::Attention({.heads = config.n_head,
                               .causal = true,
                               .dropout = config.attn_pdrop,
                               .scale = attention_scale(config, index)})),
      attention_output(projection_out(config, config.n_embd)),
      attention_dropout(nn::Dropout(config.resid_pdrop)),
      mlp_norm(norm_layer(config)),
      intermediate(projection_in(config, config.n_inner.value_or(4 * config.n_embd))),
      activation(detail::activation_layer(config.activation_function)),
      output(projection_out(config, config.n_inner.value_or(4 * config.n_embd))),
      output_dropout(nn::Dropout(config.resid_pdrop)) {}

Tensor Gpt2Block::after_attention(const Tensor& x, const Tensor& attended) const {
  const Tensor h = x + attention_dropout(attention_output(attended));
  return h + output_dropout(output(detail::activated(intermediate, activation, mlp_norm(h))));
}

Tensor Gpt2Block::forward_cached(const Tensor& x, KeyValueCache& cache) const {
  const std::vector<Tensor> parts = chunk(qkv(attention_norm(x)), 3, -1);
  const auto [keys, values] = cache.extend(parts[1], parts[2]);
  return after_attention(
      x, attention(NamedTensors{{"query", parts[0]}, {"key", keys}, {"value", values}}));
}

void Gpt2Block::members(nn::Members& list) {
  list.child("ln_1", attention_norm);
  list.child("attn.c_attn", qkv);
  list.child("attn.attention", attention);
  list.child("attn.c_proj", attention_output);
  list.child("attn.resid_dropout", attention_dropout);
  list.child("ln_2", mlp_norm);
  list.child("mlp.c_fc", intermediate);
  list.child("mlp.act", activation);
  list.child("mlp.c_proj", output);
  list.child("mlp.dropout", output_dropout);
}

Gpt2::Gpt2(const Gpt2Config& settings)
    : config(settings),
      token_embeddings(
          nn::Embedding(config.vocab_size, config.n_embd, {.stddev = config.initializer_range})),
      position_embeddings(
          nn::Embedding(config.n_positions, config.n_embd, {.stddev = config.initializer_range})),
      dropout(nn::Dropout(config.embd_pdrop)),
      norm(norm_layer(config)) {
  detail::check_stack("GPT-2", config.n_layer, config.n_embd, config.n_head);
  for (int64_t i = 0; i < config.n_layer; ++i) blocks.emplace_back(Gpt2Block(config, i));
}

Tensor Gpt2::targets(const NamedTensors& inputs) const {
  return pad(real_labels(inputs), {-1, 1}, PadMode::constant, kIgnoreIndex);
}

Tensor Gpt2::features(const NamedTensors& inputs, const Tensor& wanted) {
  const PackedTokens tokens(inputs);
  const Override packed(scope().packing, tokens.packing);
  Tensor x = dropout(token_embeddings(tokens.ids) + tokens.embed_positions(position_embeddings));
  for (const nn::Module& block : blocks) x = run_block(block, x);
  return norm(x[tokens.subset(wanted).rows]);
}

Tensor Gpt2::next_logits(const std::vector<int64_t>& ids,
                         std::vector<KeyValueCache>& caches) const {
  if (ids.empty()) fail<ValueError>("next_logits: needs at least one id.");
  const auto guard = no_grad();
  caches.resize(blocks.size());
  const int64_t past = caches[0].length();
  Tensor x =
      token_embeddings(tensor(ids)) + position_embeddings(arange(past, past + std::ssize(ids)));
  x = dropout(x.unsqueeze(0));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto* block = blocks[i].as<Gpt2Block>();
    if (block == nullptr)
      fail<ValueError>("next_logits: block {} is no longer a Gpt2Block, so it has no cache.", i);
    x = block->forward_cached(x, caches[i]);
  }
  return logits(norm(x.select(1, -1)))[0];
}

void Gpt2::members(nn::Members& list) {
  list.child("transformer.wte", token_embeddings);
  list.child("transformer.wpe", position_embeddings);
  list.child("transformer.drop", dropout);
  for (std::size_t i = 0; i < blocks.size(); ++i)
    list.child(formatted("transformer.h.{}", i), blocks[i]);
  list.child("transformer.ln_f", norm);
}

}  // namespace stretto::models
