#include "stretto/nn/causal_lm.h"

#include <algorithm>

#include "base/format.h"
#include "nn/models/text/needed_tokens.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/losses.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {

Tensor CausalLM::targets(const NamedTensors& inputs) const {
  return pad(real_labels(inputs), {-1, 1}, PadMode::constant, kIgnoreIndex);
}

Tensor CausalLM::embed_tokens(const Tensor& ids) const {
  return embedding_scale == 1 ? token_embeddings(ids) : token_embeddings(ids) * embedding_scale;
}

Tensor CausalLM::embed(const PackedTokens& tokens) const {
  Tensor x = embed_tokens(tokens.ids);
  if (position_embeddings.defined()) x = x + tokens.embed_positions(position_embeddings);
  return dropout.defined() ? dropout(x) : x;
}

Tensor CausalLM::run_all(const PackedTokens& tokens, const Tensor& wanted) const {
  Tensor x = embed(tokens);
  for (const nn::Module& block : blocks) x = run_block(block, x);
  return x[tokens.subset(wanted).rows];
}

// Any layer may take random numbers, so the only sure test is to run it. The result is undefined if
// one does, which usually shows within the first block.
Tensor CausalLM::try_needed_only(const PackedTokens& tokens, const Tensor& wanted) const {
  using stretto::detail::NeededTokens;
  // In pre-training only each text's last token has no target, which leaves too little to save.
  const auto count = sum(wanted & tokens.is_real).item<int64_t>();
  if (count == 0 || count + tokens.packing.size() >= tokens.packing.tokens() || blocks.empty() ||
      !std::ranges::all_of(blocks, NeededTokens::suits))
    return {};
  const auto needed = std::make_shared<const NeededTokens>(tokens, wanted);
  const Override packed(scope().packing, needed->tokens().packing);
  const auto keys_taken = scope().random.calls;
  Tensor x = embed(needed->tokens());
  for (std::size_t i = 0; i < blocks.size() && scope().random.calls == keys_taken; ++i) {
    x = run_block(
        nn::Lambda([needed, block = blocks[i], is_last = i + 1 == blocks.size()](
                       const Tensor& input) { return needed->forward(block, input, is_last); }),
        x);
  }
  if (scope().random.calls == keys_taken) return x;
  scope().random.calls = keys_taken;
  return {};
}

Tensor CausalLM::features(const NamedTensors& inputs, const Tensor& wanted) {
  const PackedTokens tokens(inputs);
  const Override packed(scope().packing, tokens.packing);
  Tensor rows = try_needed_only(tokens, wanted);
  if (!rows.defined()) rows = run_all(tokens, wanted);
  return norm.defined() ? norm(rows) : rows;
}

Tensor CausalLM::next_logits(const std::vector<int64_t>& ids,
                             std::vector<KeyValueCache>& caches) const {
  if (ids.empty()) fail<ValueError>("next_logits: needs at least one id.");
  const auto guard = no_grad();
  caches.resize(blocks.size());
  const int64_t past = caches.empty() ? 0 : caches[0].length();
  Tensor x = embed_tokens(tensor(ids));
  if (position_embeddings.defined())
    x = x + position_embeddings(arange(past, past + std::ssize(ids)));
  x = x.unsqueeze(0);
  if (dropout.defined()) x = dropout(x);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto* block = blocks[i].as<nn::TransformerBlock>();
    if (block == nullptr)
      fail<ValueError>("next_logits: block {} is not a TransformerBlock, so it has no cache.", i);
    x = block->forward_cached(x, caches[i]);
  }
  const Tensor last = x.select(1, -1);
  return logits(norm.defined() ? norm(last) : last)[0];
}

GenerationLimits CausalLM::limits() const {
  const ModelOrigin from = origin();
  if (!from.family) return {};
  const auto ids = [&](const char* key) {
    std::vector<int64_t> found;
    if (const Setting* given = from.config.find(key)) from_setting(*given, found);
    return found;
  };
  GenerationLimits limits{.positions = from.config[from.family->positions_key].integer(),
                          .eos_token_ids = ids("eos_token_id")};
  if (const std::vector<int64_t> first = ids("bos_token_id"); !first.empty())
    limits.bos_token_id = first[0];
  return limits;
}

LanguageModel::Head CausalLM::head() const {
  if (!lm_head.defined()) return {weight_of(token_embeddings), {}};
  const auto* layer = lm_head.as<nn::Linear>();
  if (layer == nullptr)
    fail<ValueError>("the child '{}' is fused into the loss, so it must stay a Linear; got {}.",
                     names_.lm_head, lm_head.layer().describe());
  return {layer->weight, layer->bias};
}

void CausalLM::members(nn::Members& list) {
  list.child(names_.token_embeddings, token_embeddings);
  list.child(names_.position_embeddings, position_embeddings);
  list.child(names_.dropout, dropout);
  for (std::size_t i = 0; i < blocks.size(); ++i)
    list.child(formatted("{}.{}", names_.blocks, i), blocks[i]);
  list.child(names_.norm, norm);
  list.child(names_.lm_head, lm_head);
}

}  // namespace stretto::models
