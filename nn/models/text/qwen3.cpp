// Qwen3 (Yang et al., 2025): Llama, with an RMSNorm on each head of the queries and of the keys.
#include "nn/models/text/llama_like.h"
#include "nn/models/text/rope.h"

namespace stretto::models {
namespace {

struct Qwen3Config {
  LlamaLikeConfig base{.vocab_size = 151936,
                       .intermediate_size = 22016,
                       .num_key_value_heads = 32,
                       .head_dim = 128,
                       .max_position_embeddings = 32768,
                       .bos_token_id = std::nullopt,
                       .eos_token_id = Setting()};
  bool attention_bias = false;
  QwenWindows windows;
};

void fields(Qwen3Config& c, Fields& list) {
  add_llama_like_fields(c.base, list);
  list.add("attention_bias", c.attention_bias);
  c.windows.add_fields(list);
}

Setting complete_qwen3(const Setting& given) {
  auto c = read_fields(with_rope_keys(given), Qwen3Config(), /*ignores_others=*/true);
  complete_llama_like(c.base);
  c.windows.layer_types.check(c.base.num_hidden_layers, c.windows.size());
  return write_fields(c);
}

nn::Module qwen3_model(const Qwen3Config& c) {
  return llama_like_model(c.base, [&](int64_t index) {
    nn::TransformerBlockOptions block = llama_like_block(c.base);
    block.linear.bias = c.attention_bias;
    block.mlp.bias = false;
    block.qk_norm = nn::RMSNorm(c.base.head_dim.value(), {.eps = c.base.rms_norm_eps});
    block.attention.sliding_window = c.windows.of_layer(index);
    return block;
  });
}

}  // namespace

ModelFamily qwen3_family() {
  return llama_like_family({.model_type = "qwen3",
                            .title = "Qwen3",
                            .complete = complete_qwen3,
                            .heads = {{HeadKind::causal_lm, "Qwen3ForCausalLM",
                                       builder<Qwen3Config>(qwen3_model), "qwen3"}}},
                           {{"0.6b", R"({
           "num_hidden_layers": 28, "hidden_size": 1024, "intermediate_size": 3072,
           "num_attention_heads": 16, "num_key_value_heads": 8, "rope_theta": 1000000,
           "max_position_embeddings": 40960, "tie_word_embeddings": true})"}});
}

}  // namespace stretto::models
