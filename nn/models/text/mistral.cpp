// Mistral (Jiang et al., 2023): Llama, with a sliding window in every layer or in none.
#include "nn/models/text/llama_like.h"
#include "nn/models/text/rope.h"

namespace stretto::models {
namespace {

struct MistralConfig {
  LlamaLikeConfig base{
      .intermediate_size = 14336, .num_key_value_heads = 8, .max_position_embeddings = 131072};
  std::optional<int64_t> sliding_window = 4096;
};

void fields(MistralConfig& c, Fields& list) {
  add_llama_like_fields(c.base, list);
  list.add("sliding_window", c.sliding_window).at_least(1);
}

Setting complete_mistral(const Setting& given) {
  auto c = read_fields(with_rope_keys(given), MistralConfig(), /*ignores_others=*/true);
  complete_llama_like(c.base);
  return write_fields(c);
}

nn::Module mistral_model(const MistralConfig& c) {
  return llama_like_model(c.base, [&](int64_t /*index*/) {
    nn::TransformerBlockOptions block = llama_like_block(c.base);
    block.attention.sliding_window = c.sliding_window;
    return block;
  });
}

}  // namespace

ModelFamily mistral_family() {
  return llama_like_family(
      {.model_type = "mistral",
       .title = "Mistral",
       .complete = complete_mistral,
       .fixed_keys = {{"layer_types", "null"}},  // with those it is Ministral, another family
       .heads = {{HeadKind::causal_lm, "MistralForCausalLM", builder<MistralConfig>(mistral_model),
                  "mistral"}}},
      {{"7b", R"({"rms_norm_eps": 1e-5})"}});
}

}  // namespace stretto::models
