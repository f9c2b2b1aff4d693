// Llama (Touvron et al., 2023), which is also the architecture of Llama 3 and SmolLM2: pre-norm
// blocks with RMSNorm, rotary embeddings, grouped-query attention and SwiGLU.
#include "nn/models/text/llama_like.h"
#include "nn/models/text/rope.h"

namespace stretto::models {
namespace {

struct LlamaConfig {
  LlamaLikeConfig base;
  bool attention_bias = false;
  bool mlp_bias = false;
};

void fields(LlamaConfig& c, Fields& list) {
  add_llama_like_fields(c.base, list);
  list.add("attention_bias", c.attention_bias);
  list.add("mlp_bias", c.mlp_bias);
}

Setting complete_llama(const Setting& given) {
  auto c = read_fields(with_rope_keys(given), LlamaConfig(), /*ignores_others=*/true);
  complete_llama_like(c.base);
  return write_fields(c);
}

nn::Module llama_model(const LlamaConfig& c) {
  return llama_like_model(c.base, [&](int64_t /*index*/) {
    nn::TransformerBlockOptions block = llama_like_block(c.base);
    block.linear.bias = c.attention_bias;
    block.mlp.bias = c.mlp_bias;
    return block;
  });
}

}  // namespace

// The sizes are those of SmolLM2 and of Llama 3.2.
ModelFamily llama_family() {
  return llama_like_family({.model_type = "llama",
                            .title = "Llama",
                            .complete = complete_llama,
                            .heads = {{HeadKind::causal_lm, "LlamaForCausalLM",
                                       builder<LlamaConfig>(llama_model), "llama"}}},
                           {{"135m", R"({
           "vocab_size": 49152, "num_hidden_layers": 30, "hidden_size": 576,
           "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3,
           "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 100000,
           "tie_word_embeddings": true})"},
                            {"1b", R"({
           "vocab_size": 128256, "num_hidden_layers": 16, "hidden_size": 2048,
           "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8,
           "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 500000,
           "rope_scaling": {"rope_type": "llama3", "factor": 32, "low_freq_factor": 1,
                            "high_freq_factor": 4, "original_max_position_embeddings": 8192},
           "tie_word_embeddings": true})"}});
}

}  // namespace stretto::models
