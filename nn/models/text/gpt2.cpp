#include "stretto/nn/gpt2.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "nn/models/text/source_config.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {

void fields(Gpt2Config& c, Fields& list) {
  list.add("vocab_size", c.vocab_size).within(1, kMaxConfigSize);
  list.add("n_positions", c.n_positions).within(1, kMaxConfigSize);
  list.add("n_embd", c.n_embd).within(1, kMaxConfigSize);
  list.add("n_layer", c.n_layer).within(1, kMaxConfigLayers);
  list.add("n_head", c.n_head).within(1, kMaxConfigSize);
  list.add("n_inner", c.n_inner).within(1, kMaxConfigSize);
  add_activation(list, "activation_function", c.activation_function);
  list.add("resid_pdrop", c.resid_pdrop).within(0, 1);
  list.add("embd_pdrop", c.embd_pdrop).within(0, 1);
  list.add("attn_pdrop", c.attn_pdrop).within(0, 1);
  list.add("layer_norm_epsilon", c.layer_norm_epsilon).within(0, 1);
  list.add("initializer_range", c.initializer_range).at_least(0);
  list.add("scale_attn_weights", c.scale_attn_weights);
  list.add("scale_attn_by_inverse_layer_idx", c.scale_attn_by_inverse_layer_idx);
  list.add("bos_token_id", c.bos_token_id);
  list.add("eos_token_id", c.eos_token_id);
}

ModelFamily gpt2_family() {
  const auto size = [](int64_t layers, int64_t width) {
    return write_fields(Gpt2Config{.n_embd = width, .n_layer = layers, .n_head = width / 64});
  };
  return {.model_type = "gpt2",
          .title = "GPT-2",
          .complete = detail::with_aliases(complete_config<Gpt2Config>,
                                           {{"hidden_size", "n_embd"},
                                            {"max_position_embeddings", "n_positions"},
                                            {"num_attention_heads", "n_head"},
                                            {"num_hidden_layers", "n_layer"}}),
          .fixed_keys = {{"add_cross_attention", "false"}, {"tie_word_embeddings", "true"}},
          .positions_key = "n_positions",
          .dropout_keys = {"resid_pdrop", "embd_pdrop", "attn_pdrop"},
          .identifying_key = "n_embd",
          .sizes = {{"tiny", size(2, 128)},
                    {"small", size(12, 768)},
                    {"medium", size(24, 1024)},
                    {"large", size(36, 1280)},
                    {"xl", size(48, 1600)}},
          .default_size = "small",
          .heads = {{HeadKind::causal_lm, "GPT2LMHeadModel",
                     builder<Gpt2Config>([](const Gpt2Config& c) { return Gpt2(c); }), "gpt2"}},
          .weights = {.prefixes = {"transformer."},
                      .transposed = {".c_attn.weight", ".c_fc.weight", ".c_proj.weight"},
                      .tied = {{"lm_head.weight", "transformer.wte.weight"}},
                      .ignored = {".attn.bias", ".attn.masked_bias"}}};
}

Gpt2Config Gpt2Config::named(const std::string& size) {
  return read_fields<Gpt2Config>(gpt2_family().config_of_size(size));
}

Gpt2Config Gpt2Config::from_json(const std::string& text) {
  return read_fields<Gpt2Config>(gpt2_family().read_config(text));
}

std::string Gpt2Config::to_json() const { return gpt2_family().write_config(write_fields(*this)); }

namespace {

double attention_scale(const Gpt2Config& c, int64_t index) {
  const int64_t head_size = c.n_embd / std::max<int64_t>(c.n_head, 1);  // the block refuses 0
  return (c.scale_attn_weights ? 1 / std::sqrt(head_size) : 1) /
         static_cast<double>(c.scale_attn_by_inverse_layer_idx ? index + 1 : 1);
}

}  // namespace

Gpt2Block::Gpt2Block(const Gpt2Config& config, int64_t index)
    : TransformerBlock({
          .width = config.n_embd,
          .norm = nn::LayerNorm(config.n_embd, {.eps = config.layer_norm_epsilon}),
          .norm_first = true,
          .fused_qkv = true,
          .attention = {.heads = config.n_head,
                        .causal = true,
                        .dropout = config.attn_pdrop,
                        .scale = attention_scale(config, index)},
          .attention_output_dropout = config.resid_pdrop,
          .mlp = {config.n_inner, config.activation_function, config.resid_pdrop},
          .linear = {.stddev = config.initializer_range},
          // These all add to one stream, so they start smaller the more there are.
          .output_stddev = config.initializer_range / std::sqrt(2 * config.n_layer),
          .names = {.attention_norm = "ln_1",
                    .qkv = "attn.c_attn",
                    .attention = "attn.attention",
                    .attention_output = "attn.c_proj",
                    .attention_dropout = "attn.resid_dropout",
                    .mlp_norm = "ln_2",
                    .intermediate = "mlp.c_fc",
                    .activation = "mlp.act",
                    .output = "mlp.c_proj",
                    .output_dropout = "mlp.dropout"},
      }) {}

Gpt2::Gpt2(const Gpt2Config& settings)
    : CausalLM({.token_embeddings = "transformer.wte",
                .position_embeddings = "transformer.wpe",
                .dropout = "transformer.drop",
                .blocks = "transformer.h",
                .norm = "transformer.ln_f"}),
      config(settings) {
  if (config.n_layer < 1)
    fail<ValueError>("GPT-2: needs at least one layer; got {}.", config.n_layer);
  const nn::EmbeddingLayerOptions table{.stddev = config.initializer_range};
  token_embeddings = nn::Embedding(config.vocab_size, config.n_embd, table);
  position_embeddings = nn::Embedding(config.n_positions, config.n_embd, table);
  dropout = nn::Dropout(config.embd_pdrop);
  for (int64_t i = 0; i < config.n_layer; ++i) blocks.emplace_back(Gpt2Block(config, i));
  norm = nn::LayerNorm(config.n_embd, {.eps = config.layer_norm_epsilon});
}

ModelOrigin Gpt2::origin() const {
  return {std::make_shared<ModelFamily>(gpt2_family()), HeadKind::causal_lm, write_fields(config)};
}

}  // namespace stretto::models
