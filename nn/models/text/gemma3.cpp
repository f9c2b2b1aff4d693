// Gemma 3's text model (Gemma Team, 2025). Unlike Llama, it normalises each branch's output and
// each head of the queries and keys, its norms scale by 1 + weight, and its embeddings are scaled
// up. Most layers are local: they have a sliding window, and rotary embeddings of their own.
#include <cmath>

#include "nn/models/text/llama_like.h"
#include "nn/models/text/rope.h"

namespace stretto::models {
namespace {

struct Gemma3Config {
  LlamaLikeConfig base{.vocab_size = 262208,
                       .hidden_size = 2304,
                       .intermediate_size = 9216,
                       .num_hidden_layers = 26,
                       .num_attention_heads = 8,
                       .num_key_value_heads = 4,
                       .head_dim = 256,
                       .hidden_act = Activation::gelu_tanh,
                       .max_position_embeddings = 131072,
                       .tie_word_embeddings = true,
                       .rope_theta = 1e6,
                       .pad_token_id = 0,
                       .bos_token_id = 2,
                       .eos_token_id = to_setting(1)};
  bool attention_bias = false;
  int64_t query_pre_attn_scalar = 256;
  std::optional<int64_t> sliding_window = 4096;
  int64_t sliding_window_pattern = 6;  // without layer_types, one layer in so many is global
  LayerTypes layer_types;
  double rope_local_base_freq = 10000;
};

void fields(Gemma3Config& c, Fields& list) {
  add_llama_like_fields(c.base, list, "hidden_activation");
  list.add("attention_bias", c.attention_bias);
  list.add("query_pre_attn_scalar", c.query_pre_attn_scalar).at_least(1);
  list.add("sliding_window", c.sliding_window).at_least(1);
  list.add("sliding_window_pattern", c.sliding_window_pattern).at_least(1);
  list.add("layer_types", c.layer_types.names);
  list.add("rope_local_base_freq", c.rope_local_base_freq).above(0);
}

// Here `rope_parameters` has a map for each type of layer. This leaves only the global layers' in
// it.
Setting with_local_rope_key(Setting config) {
  const Setting* parameters = config.find("rope_parameters");
  if (parameters == nullptr || parameters->is_null()) return config;
  Setting global, local;
  Fields layer_types;
  layer_types.add("full_attention", global);
  layer_types.add("sliding_attention", local);
  layer_types.read(*parameters);
  Setting local_config;
  local_config.entry("rope_parameters").assign(local);
  local_config = with_rope_keys(local_config);
  if (!checked_rope_scaling(local_config["rope_scaling"], 1).is_null())
    local.refuse("of the rope type default");
  if (const Setting* theta = local_config.find("rope_theta"))
    config.entry("rope_local_base_freq").assign(*theta);
  config.entry("rope_parameters").assign(global);
  // Unlike in the other families, its theta holds even beside a `rope_scaling`.
  if (const Setting* theta = global.find("rope_theta")) config.entry("rope_theta").assign(*theta);
  return config;
}

Setting complete_gemma3(const Setting& given) {
  auto c = read_fields(with_rope_keys(with_local_rope_key(given)), Gemma3Config(),
                       /*ignores_others=*/true);
  complete_llama_like(c.base);
  c.layer_types.check(c.base.num_hidden_layers, c.sliding_window);
  return write_fields(c);
}

nn::TransformerBlockOptions gemma3_block(const Gemma3Config& c, int64_t index) {
  const nn::RMSNormOptions norm{.eps = c.base.rms_norm_eps, .zero_centered = true};
  nn::TransformerBlockOptions block = llama_like_block(c.base);
  block.norm = nn::RMSNorm(c.base.hidden_size, norm);
  block.qk_norm = nn::RMSNorm(c.base.head_dim.value(), norm);
  block.sandwich_norms = true;
  block.names.attention_branch_norm = "post_attention_layernorm";
  block.names.mlp_norm = "pre_feedforward_layernorm";
  block.names.mlp_branch_norm = "post_feedforward_layernorm";
  block.linear.bias = c.attention_bias;
  block.mlp.bias = false;
  block.attention.scale = 1 / std::sqrt(c.query_pre_attn_scalar);
  if (c.layer_types.slides(index, (index + 1) % c.sliding_window_pattern != 0)) {
    block.attention.sliding_window = c.sliding_window;
    block.rope_frequencies = rope_frequencies(c.base.head_dim.value(), c.rope_local_base_freq, {});
  }
  return block;
}

nn::Module gemma3_model(const Gemma3Config& c) {
  CausalLM model = llama_like_model(c.base, [&](int64_t index) { return gemma3_block(c, index); });
  model.embedding_scale = std::sqrt(c.base.hidden_size);
  return model;
}

}  // namespace

ModelFamily gemma3_family() {
  return llama_like_family({.model_type = "gemma3_text",
                            .title = "Gemma 3",
                            .complete = complete_gemma3,
                            .fixed_keys = {{"attn_logit_softcapping", "null"},
                                           {"final_logit_softcapping", "null"},
                                           {"use_bidirectional_attention", "false"}},
                            .pad_token = "<pad>",
                            .heads = {{HeadKind::causal_lm, "Gemma3ForCausalLM",
                                       builder<Gemma3Config>(gemma3_model), "gemma3"}}},
                           {{"270m", R"({
           "vocab_size": 262144, "num_hidden_layers": 18, "hidden_size": 640,
           "intermediate_size": 2048, "num_attention_heads": 4, "num_key_value_heads": 1,
           "max_position_embeddings": 32768, "sliding_window": 512})"}});
}

}  // namespace stretto::models
