#include "nn/models/text/llama_like.h"

#include "base/format.h"
#include "nn/models/text/rope.h"

namespace stretto::models {

void add_llama_like_fields(LlamaLikeConfig& c, Fields& list, const char* activation_key) {
  constexpr double kMostHeads = 1 << 15;  // and the widest, so that their product is a size too
  list.add("vocab_size", c.vocab_size).within(1, kMaxConfigSize);
  list.add("hidden_size", c.hidden_size).within(1, kMaxConfigSize);
  list.add("intermediate_size", c.intermediate_size).within(1, kMaxConfigSize);
  list.add("num_hidden_layers", c.num_hidden_layers).within(1, kMaxConfigLayers);
  list.add("num_attention_heads", c.num_attention_heads).within(1, kMostHeads);
  list.add("num_key_value_heads", c.num_key_value_heads).within(1, kMostHeads);
  list.add("head_dim", c.head_dim).within(2, kMostHeads);
  add_activation(list, activation_key, c.hidden_act);
  list.add("max_position_embeddings", c.max_position_embeddings).within(1, kMaxConfigSize);
  list.add("initializer_range", c.initializer_range).at_least(0);
  list.add("rms_norm_eps", c.rms_norm_eps).within(0, 1);
  list.add("attention_dropout", c.attention_dropout).within(0, 1).may_be_null();
  list.add("tie_word_embeddings", c.tie_word_embeddings);
  list.add("rope_theta", c.rope_theta).above(0);
  list.add("rope_scaling", c.rope_scaling);
  list.add("pad_token_id", c.pad_token_id);
  list.add("bos_token_id", c.bos_token_id);
  list.add("eos_token_id", c.eos_token_id).at_least(0);
}

void LayerTypes::check(int64_t layers, std::optional<int64_t> window) const {
  if (!names) return;
  if (std::ssize(*names) != layers)
    fail<ValueError>("layer_types must name each of the {} layers, or be null; got {} names.",
                     layers, names->size());
  for (const std::string& name : *names) {
    if (name != "full_attention" && name != "sliding_attention")
      refuse_unknown("layer type", name, {"full_attention", "sliding_attention"});
    if (name == "sliding_attention" && !window)
      fail<ValueError>(
          "layer_types has sliding_attention, but the config has no sliding_window in use.");
  }
}

void QwenWindows::add_fields(Fields& list) {
  list.add("use_sliding_window", use_sliding_window);
  list.add("sliding_window", sliding_window).at_least(1);
  list.add("max_window_layers", max_window_layers).at_least(0);
  list.add("layer_types", layer_types.names);
}

void complete_llama_like(LlamaLikeConfig& c) {
  const int64_t heads = c.num_attention_heads;
  c.num_key_value_heads = c.num_key_value_heads.value_or(heads);
  c.head_dim = c.head_dim.value_or(c.hidden_size / heads);
  if (heads % *c.num_key_value_heads != 0)
    fail<ValueError>("num_key_value_heads must divide the {} attention heads; got {}.", heads,
                     *c.num_key_value_heads);
  if (*c.head_dim == 0 || *c.head_dim % 2 != 0)
    fail<ValueError>(
        "rotary embeddings need an even head_dim, which is hidden_size / num_attention_heads by "
        "default; got {}.",
        *c.head_dim);
  if (c.pad_token_id && (*c.pad_token_id < -c.vocab_size || *c.pad_token_id >= c.vocab_size))
    fail<ValueError>("pad_token_id must be below vocab_size, {}; got {}.", c.vocab_size,
                     *c.pad_token_id);
  c.rope_scaling = checked_rope_scaling(c.rope_scaling, c.max_position_embeddings);
}

nn::TransformerBlockOptions llama_like_block(const LlamaLikeConfig& c) {
  return {.width = c.hidden_size,
          .norm = nn::RMSNorm(c.hidden_size, {.eps = c.rms_norm_eps}),
          .norm_first = true,
          .attention = {.heads = c.num_attention_heads,
                        .causal = true,
                        .dropout = c.attention_dropout,
                        .kv_heads = c.num_key_value_heads},
          .mlp = {.width = c.intermediate_size, .activation = c.hidden_act, .gated = true},
          .linear = {.bias = false, .stddev = c.initializer_range},
          .names = {.attention_norm = "input_layernorm",
                    .query = "self_attn.q_proj",
                    .key = "self_attn.k_proj",
                    .value = "self_attn.v_proj",
                    .attention = "self_attn.attention",
                    .attention_output = "self_attn.o_proj",
                    .attention_dropout = "self_attn.dropout",
                    .mlp_norm = "post_attention_layernorm",
                    .intermediate = "mlp.up_proj",
                    .activation = "mlp.act_fn",
                    .output = "mlp.down_proj",
                    .output_dropout = "mlp.dropout",
                    .gate = "mlp.gate_proj",
                    .query_norm = "self_attn.q_norm",
                    .key_norm = "self_attn.k_norm"},
          .head_size = c.head_dim,
          .rope_frequencies = rope_frequencies(c.head_dim.value(), c.rope_theta, c.rope_scaling)};
}

CausalLM llama_like_model(const LlamaLikeConfig& c,
                          const std::function<nn::TransformerBlockOptions(int64_t index)>& block) {
  CausalLM model(
      {.token_embeddings = "model.embed_tokens", .blocks = "model.layers", .norm = "model.norm"});
  nn::EmbeddingLayerOptions table{.stddev = c.initializer_range};
  // Some early configs have -1, which PyTorch counts from the end.
  if (c.pad_token_id) table.padding_idx = (*c.pad_token_id + c.vocab_size) % c.vocab_size;
  model.token_embeddings = nn::Embedding(c.vocab_size, c.hidden_size, table);
  for (int64_t i = 0; i < c.num_hidden_layers; ++i)
    model.blocks.emplace_back(nn::TransformerBlock(block(i)));
  model.norm = block(0).norm;
  if (!c.tie_word_embeddings)
    model.lm_head =
        nn::Linear(c.hidden_size, c.vocab_size, {.bias = false, .stddev = c.initializer_range});
  return model;
}

ModelFamily llama_like_family(ModelFamily family, const std::map<std::string, std::string>& sizes) {
  family.fixed_keys.insert({{"is_causal", "true"},
                            {"per_layer_config", "null"},
                            {"quantization_config", "null"},
                            {"rope_interleaved", "false"}});
  family.dropout_keys = {"attention_dropout"};
  family.default_size = "tiny";
  family.sizes.emplace_back("tiny", parse_json_setting(R"({
      "num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 4,
      "num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 1024,
      "tie_word_embeddings": true})"));
  for (const auto& [name, json] : sizes) family.sizes.emplace_back(name, parse_json_setting(json));
  family.weights = {.prefixes = {"model."},
                    .tied = {{"lm_head.weight", "model.embed_tokens.weight"}},
                    .ignored = {".rotary_emb.inv_freq"}};
  return family;
}

}  // namespace stretto::models
