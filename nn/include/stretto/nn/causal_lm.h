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
  nn::Module lm_head;          ///< Optional: a Linear. Without it, the head is the token embedding.
  double embedding_scale = 1;  ///< Multiplies the token embeddings, but not a tied head.

  explicit CausalLM(CausalLMNames names = {}) : names_(std::move(names)) {}
  Tensor targets(const NamedTensors& inputs) const override;
  /// Where a prompt's positions aren't wanted and nothing is random, it computes a prefix that
  /// several texts share only once, and leaves out whatever the wanted rows don't depend on.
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
  Tensor embed_tokens(const Tensor& ids) const;
  Tensor embed(const PackedTokens& tokens) const;
  // The last block's wanted rows, from all the tokens or from only those that they depend on.
  Tensor run_all(const PackedTokens& tokens, const Tensor& wanted) const;
  Tensor try_needed_only(const PackedTokens& tokens, const Tensor& wanted) const;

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
  double min_p = 0;  ///< A token less likely than this share of the likeliest is never sampled.
  double repetition_penalty = 1;        ///< Above 1, it makes the tokens so far less likely.
  std::vector<int64_t> stop_token_ids;  ///< Those that end the text, besides the model's own.
  std::function<bool()> should_stop;    ///< Optional: asked before each token.
  /// If positive, the most tokens that the model reads at once, where it was trained on fewer than
  /// it has positions.
  int64_t context_length = 0;
};

/// What a model has read. A prompt that begins with all of those ids needn't read them again.
struct GenerationCache {
  std::vector<int64_t> ids;
  std::vector<KeyValueCache> blocks;
};

/// The ids that a CausalLM in evaluation mode puts after the prompt's, up to an end-of-text token,
/// which is left out. When its positions run out, it goes on from the later half of them.
std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options = {});
/// The same, going on from `cache` where it can, and leaving in it what was read.
std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options, GenerationCache& cache);

}  // namespace stretto::models
