// Qwen2 (Yang et al., 2024), which is also the architecture of Qwen2.5: Llama, with biases on the
// queries, keys and values.
#include "nn/models/text/llama_like.h"
#include "nn/models/text/rope.h"

namespace stretto::models {
namespace {

struct Qwen2Config {
  LlamaLikeConfig base{.vocab_size = 151936,
                       .intermediate_size = 22016,
                       .num_key_value_heads = 32,
                       .max_position_embeddings = 32768,
                       .bos_token_id = std::nullopt,
                       .eos_token_id = Setting()};
  QwenWindows windows;
};

void fields(Qwen2Config& c, Fields& list) {
  add_llama_like_fields(c.base, list);
  c.windows.add_fields(list);
}

Setting complete_qwen2(const Setting& given) {
  auto c = read_fields(with_rope_keys(given), Qwen2Config(), /*ignores_others=*/true);
  complete_llama_like(c.base);
  c.windows.layer_types.check(c.base.num_hidden_layers, c.windows.size());
  return write_fields(c);
}

nn::Module qwen2_model(const Qwen2Config& c) {
  return llama_like_model(c.base, [&](int64_t index) {
    nn::TransformerBlockOptions block = llama_like_block(c.base);
    block.qkv_bias = true;
    block.attention.sliding_window = c.windows.of_layer(index);
    return block;
  });
}

}  // namespace

ModelFamily qwen2_family() {
  return llama_like_family({.model_type = "qwen2",
                            .title = "Qwen2",
                            .complete = complete_qwen2,
                            .heads = {{HeadKind::causal_lm, "Qwen2ForCausalLM",
                                       builder<Qwen2Config>(qwen2_model), "qwen2"}}},
                           {{"0.5b", R"({
           "num_hidden_layers": 24, "hidden_size": 896, "intermediate_size": 4864,
           "num_attention_heads": 14, "num_key_value_heads": 2, "rope_theta": 1000000,
           "tie_word_embeddings": true})"}});
}

}  // namespace stretto::models
