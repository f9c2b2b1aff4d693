// Transformers that predict each next token, as GPT-2 does, and generation from them.
#pragma once

#include "stretto/nn/family.h"
#include "stretto/nn/transformer.h"

namespace stretto::models {

/// What the members of a `CausalLM` are called in checkpoints.
struct CausalLMNames {
  std::string token_embeddings = "token_embeddings";
  std::string position_embeddings = "position_embeddings";
  std::string dropout = "dropout";
  std::string blocks = "blocks";  ///< Each one's index follows a dot.
  std::string norm = "norm";
  std::string lm_head = "lm_head";
};

/// How long a text may be, and which tokens begin and end it.
struct GenerationLimits {
  std::optional<int64_t> positions;
  std::optional<int64_t> bos_token_id;  ///< Stands in for an empty prompt.
  std::vector<int64_t> eos_token_ids;
};

/// Predicts each next token of "labels" [batch, length], which are the ids themselves by default.
/// Construct it, and then fill in the members.
class CausalLM : public LanguageModel, public FamilyModel {
 public:
  nn::Module token_embeddings;
  nn::Module position_embeddings, dropout;  ///< Optional.
  std::vector<nn::Module> blocks;           ///< Their attention must be causal.
  nn::Module norm;                          ///< Optional: after the last block.
  nn::Module lm_head;  ///< Optional: a Linear. Without it, the head is the token embedding.

  explicit CausalLM(CausalLMNames names = {}) : names_(std::move(names)) {}
  Tensor targets(const NamedTensors& inputs) const override;
  Tensor features(const NamedTensors& inputs, const Tensor& wanted) override;
  /// The logits [vocabulary] of what follows these further ids of one text. Start with no caches.
  /// Override it if the blocks aren't `nn::TransformerBlock`s.
  virtual Tensor next_logits(const std::vector<int64_t>& ids,
                             std::vector<KeyValueCache>& caches) const;
  /// By default those of its family's config. A model of no family has none.
  virtual GenerationLimits limits() const;
  void members(nn::Members& list) override;

 protected:
  Head head() const override;

 private:
  CausalLMNames names_;
};

/// The settings of `generate`.
struct GenerateOptions {
  int64_t max_tokens = 50;
  double temperature = 1;  ///< 0 always takes the likeliest token.
  int64_t top_k = 0;       ///< If positive, only so many of the likeliest may be sampled,
  double top_p = 1;        ///< and of those only as many as hold this share of the probability.
  std::uint64_t seed = 0;
  std::function<void(int64_t id)> on_token;  ///< Optional: receives each as soon as it is sampled.
};

/// The ids that a CausalLM in evaluation mode puts after the prompt's, up to an end-of-text token,
/// which is left out. When its positions run out, it goes on from the later half of them.
std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options = {});

}  // namespace stretto::models
