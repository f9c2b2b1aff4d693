#include "stretto/nn/causal_lm.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/losses.h"

namespace stretto::models {

Tensor CausalLM::targets(const NamedTensors& inputs) const {
  return pad(real_labels(inputs), {-1, 1}, PadMode::constant, kIgnoreIndex);
}

Tensor CausalLM::features(const NamedTensors& inputs, const Tensor& wanted) {
  const PackedTokens tokens(inputs);
  const Override packed(scope().packing, tokens.packing);
  Tensor x = token_embeddings(tokens.ids);
  if (position_embeddings.defined()) x = x + tokens.embed_positions(position_embeddings);
  if (dropout.defined()) x = dropout(x);
  for (const nn::Module& block : blocks) x = run_block(block, x);
  const Tensor rows = x[tokens.subset(wanted).rows];
  return norm.defined() ? norm(rows) : rows;
}

Tensor CausalLM::next_logits(const std::vector<int64_t>& ids,
                             std::vector<KeyValueCache>& caches) const {
  if (ids.empty()) fail<ValueError>("next_logits: needs at least one id.");
  const auto guard = no_grad();
  caches.resize(blocks.size());
  const int64_t past = caches.empty() ? 0 : caches[0].length();
  Tensor x = token_embeddings(tensor(ids));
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
