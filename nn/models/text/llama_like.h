// What Llama shares with the families that follow it: most of its config.json, its block, and the
// names of its weights. Each family's own file says how it differs.
#pragma once

#include "stretto/nn/causal_lm.h"

namespace stretto::models {

// The defaults are those of transformers' LlamaConfig.
struct LlamaLikeConfig {
  int64_t vocab_size = 32000;
  int64_t hidden_size = 4096;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 32;
  int64_t num_attention_heads = 32;
  std::optional<int64_t> num_key_value_heads;  // `complete_llama_like` fills in these two
  std::optional<int64_t> head_dim;
  Activation hidden_act = Activation::silu;
  int64_t max_position_embeddings = 2048;
  double initializer_range = 0.02;
  double rms_norm_eps = 1e-6;
  double attention_dropout = 0;
  bool tie_word_embeddings = false;
  double rope_theta = 10000;
  Setting rope_scaling;
  std::optional<int64_t> pad_token_id;
  std::optional<int64_t> bos_token_id = 1;
  Setting eos_token_id = to_setting(2);  // one, or a list
};

void add_llama_like_fields(LlamaLikeConfig& c, Fields& list,
                           const char* activation_key = "hidden_act");

// Which layers have a sliding window, as `layer_types` lists them.
struct LayerTypes {
  std::optional<std::vector<std::string>> names;

  // Throws unless there is a known name for each layer, and a window for those that need one.
  void check(int64_t layers, std::optional<int64_t> window) const;
  bool slides(int64_t layer, bool by_default) const {
    return names ? (*names)[layer] == "sliding_attention" : by_default;
  }
};

// Qwen2 and Qwen3 can give a window to their later layers.
struct QwenWindows {
  bool use_sliding_window = false;
  std::optional<int64_t> sliding_window = 4096;
  int64_t max_window_layers = 28;
  LayerTypes layer_types;

  void add_fields(Fields& list);
  std::optional<int64_t> size() const { return use_sliding_window ? sliding_window : std::nullopt; }
  std::optional<int64_t> of_layer(int64_t layer) const {
    return layer_types.slides(layer, layer >= max_window_layers) ? size() : std::nullopt;
  }
};

// Fills in the sizes that follow from others, and throws if they contradict each other.
void complete_llama_like(LlamaLikeConfig& c);

// The block of Llama, with no biases.
nn::TransformerBlockOptions llama_like_block(const LlamaLikeConfig& c);
// The model around blocks with the options `block(index)`. Its last norm is like theirs.
CausalLM llama_like_model(const LlamaLikeConfig& c,
                          const std::function<nn::TransformerBlockOptions(int64_t index)>& block);

// `family` with the weights' names and the refused keys that they all share, and a size "tiny".
// Its other sizes are given as config.json's contents.
ModelFamily llama_like_family(ModelFamily family, const std::map<std::string, std::string>& sizes);

}  // namespace stretto::models
