// GPT-2 (Radford et al., 2019), with the parameter names and the config.json of transformers. Its
// projections are Linear layers, whose weights are the transposes of those in transformers' files.
#pragma once

#include "stretto/nn/causal_lm.h"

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

/// The keys of its config.json.
void fields(Gpt2Config& c, Fields& list);

/// A causal pre-norm block with fused QKV.
class Gpt2Block final : public nn::TransformerBlock {
 public:
  Gpt2Block(const Gpt2Config& config, int64_t index);
};

/// Has learned positions, and a head that is the token embedding.
class Gpt2 final : public CausalLM {
 public:
  Gpt2Config config;

  explicit Gpt2(const Gpt2Config& settings);
  ModelOrigin origin() const override;
};

}  // namespace stretto::models
