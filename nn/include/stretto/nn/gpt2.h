// GPT-2 (Radford et al., 2019), with the parameter names and the config.json of transformers. Its
// projections are Linear layers, whose weights are the transposes of those in transformers' files.
#pragma once

#include "stretto/nn/language_model.h"

namespace stretto::models {

/// The 124M model by default.
struct Gpt2Config {
  int64_t vocab_size = 50257;
  int64_t n_positions = 1024;
  int64_t n_embd = 768;
  int64_t n_layer = 12;
  int64_t n_head = 12;
  std::optional<int64_t> n_inner;  ///< Four times `n_embd` by default.
  Activation activation_function = Activation::gelu_tanh;
  double resid_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;
  bool scale_attn_weights = true;
  bool scale_attn_by_inverse_layer_idx = false;
  std::optional<int64_t> bos_token_id = 50256;
  std::optional<int64_t> eos_token_id = 50256;

  /// "tiny", "small", "medium", "large" or "xl".
  static Gpt2Config named(const std::string& size);
  /// Throws if it describes another architecture.
  static Gpt2Config from_json(const std::string& text);
  std::string to_json() const;  ///< A config.json's contents.
};

/// One block's keys and values for the tokens of one text so far.
class KeyValueCache {
 public:
  /// Adds rows [1, tokens, size], and returns all so far.
  std::pair<Tensor, Tensor> extend(const Tensor& keys, const Tensor& values);
  int64_t length() const { return length_; }  ///< The tokens so far.

 private:
  Tensor rows_;  // [2, capacity, size]
  int64_t length_ = 0;
};

/// Causal attention and then a feed-forward net, each behind a norm and added to its input.
class Gpt2Block final : public nn::Layer {
 public:
  nn::Module attention_norm, qkv, attention, attention_output, attention_dropout;
  nn::Module mlp_norm, intermediate, activation, output, output_dropout;

  Gpt2Block(const Gpt2Config& config, int64_t index);
  Tensor forward(const Tensor& x) override {
    return after_attention(x, attention(qkv(attention_norm(x))));
  }
  /// The same for the next tokens [1, tokens, size] of a text whose past is in the cache.
  Tensor forward_cached(const Tensor& x, KeyValueCache& cache) const;
  void members(nn::Members& list) override;

 private:
  Tensor after_attention(const Tensor& x, const Tensor& attended) const;
};

/// Predicts each next token of "labels" [batch, length], which are the ids themselves by default.
/// The head is the token embedding.
class Gpt2 final : public LanguageModel {
 public:
  Gpt2Config config;
  nn::Module token_embeddings, position_embeddings, dropout;
  std::vector<nn::Module> blocks;
  nn::Module norm;

  explicit Gpt2(const Gpt2Config& settings);
  Tensor targets(const NamedTensors& inputs) const override;
  Tensor features(const NamedTensors& inputs, const Tensor& wanted) override;
  /// The logits [vocabulary] of what follows these further ids of one text. Start with no caches.
  Tensor next_logits(const std::vector<int64_t>& ids, std::vector<KeyValueCache>& caches) const;
  void members(nn::Members& list) override;

 private:
  Head head() const override { return {weight_of(token_embeddings), {}}; }
};

/// The settings of `generate`.
struct GenerateOptions {
  int64_t max_tokens = 50;
  double temperature = 1;  ///< 0 always takes the likeliest token.
  int64_t top_k = 0;       ///< If positive, only so many of the likeliest may be drawn,
  double top_p = 1;        ///< and of those only as many as hold this share of the probability.
  std::uint64_t seed = 0;
  std::function<void(int64_t id)> on_token;  ///< Optional: hears each as soon as it is drawn.
};

/// The ids that a Gpt2 in evaluation mode puts after the prompt's, up to its end-of-text token,
/// which is left out. When its positions run out, it goes on from the later half of them.
std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options = {});

}  // namespace stretto::models
