// ModernBERT (Warner et al., 2024): a pre-norm encoder with rotary positions and GeGLU. Most of its
// layers attend only to nearby tokens.

#include "base/format.h"
#include "nn/models/text/rope.h"
#include "stretto/nn/encoder.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

struct ModernBertConfig {
  int64_t vocab_size = 50368;
  int64_t hidden_size = 768;
  int64_t intermediate_size = 1152;
  int64_t num_hidden_layers = 22;
  int64_t num_attention_heads = 12;
  int64_t max_position_embeddings = 8192;
  Activation hidden_activation = Activation::gelu;
  Activation classifier_activation = Activation::gelu;
  Pooling classifier_pooling = Pooling::first;
  int64_t global_attn_every_n_layers = 3;
  std::optional<std::vector<std::string>> layer_types;  // takes the place of the key above
  int64_t local_attention = 128;
  double global_rope_theta = 160000;
  double local_rope_theta = 10000;
  double norm_eps = 1e-5;
  double initializer_range = 0.02;
  bool norm_bias = false, attention_bias = false, mlp_bias = false, classifier_bias = false;
  double embedding_dropout = 0, attention_dropout = 0, mlp_dropout = 0, classifier_dropout = 0;
  std::optional<int64_t> pad_token_id = 50283;
};

void fields(ModernBertConfig& c, Fields& list) {
  for (const auto& [key, size] : {std::pair("vocab_size", &c.vocab_size),
                                  {"hidden_size", &c.hidden_size},
                                  {"intermediate_size", &c.intermediate_size},
                                  {"num_attention_heads", &c.num_attention_heads},
                                  {"max_position_embeddings", &c.max_position_embeddings},
                                  {"global_attn_every_n_layers", &c.global_attn_every_n_layers},
                                  {"local_attention", &c.local_attention}})
    list.add(key, *size).within(1, kMaxConfigSize);
  list.add("num_hidden_layers", c.num_hidden_layers).within(1, kMaxConfigLayers);
  add_activation(list, "hidden_activation", c.hidden_activation);
  add_activation(list, "classifier_activation", c.classifier_activation);
  list.add("classifier_pooling", c.classifier_pooling, "",
           {{"cls", Pooling::first}, {"mean", Pooling::mean}});
  list.add("layer_types", c.layer_types);
  list.add("global_rope_theta", c.global_rope_theta).above(0);
  list.add("local_rope_theta", c.local_rope_theta).above(0);
  list.add("initializer_range", c.initializer_range).at_least(0);
  for (const auto& [key, flag] : {std::pair("norm_bias", &c.norm_bias),
                                  {"attention_bias", &c.attention_bias},
                                  {"mlp_bias", &c.mlp_bias},
                                  {"classifier_bias", &c.classifier_bias}})
    list.add(key, *flag);
  for (const auto& [key, share] : {std::pair("norm_eps", &c.norm_eps),
                                   {"embedding_dropout", &c.embedding_dropout},
                                   {"attention_dropout", &c.attention_dropout},
                                   {"mlp_dropout", &c.mlp_dropout},
                                   {"classifier_dropout", &c.classifier_dropout}})
    list.add(key, *share).within(0, 1);
  list.add("pad_token_id", c.pad_token_id).at_least(0);
}

// transformers 5 writes the two thetas under rope_parameters, and reads them either way.
Setting complete_modernbert(const Setting& given) {
  Setting config = given;
  const Setting* by_type = given.find("rope_parameters");
  for (const auto& [type, key] : {std::pair("full_attention", "global_rope_theta"),
                                  {"sliding_attention", "local_rope_theta"}}) {
    const Setting* rope = by_type != nullptr ? by_type->find(type) : nullptr;
    if (rope == nullptr) continue;
    if (const Setting* kind = rope->find("rope_type"); kind != nullptr && kind->text != "default")
      kind->refuse("default");
    if (const Setting* theta = rope->find("rope_theta")) config.entry(key).assign(*theta);
  }
  return complete_config<ModernBertConfig>(config);
}

bool is_global_layer(const ModernBertConfig& c, int64_t layer) {
  if (!c.layer_types) return layer % c.global_attn_every_n_layers == 0;
  const std::string type = layer < std::ssize(*c.layer_types) ? (*c.layer_types)[layer] : "";
  if (type != "full_attention" && type != "sliding_attention")
    fail<ValueError>("layer_types needs full_attention or sliding_attention for layer {}.", layer);
  return type == "full_attention";
}

// One linear layer gives both halves.
struct JoinedGate final : nn::Layer {
  Activation activation;
  double rate;

  JoinedGate(Activation kind, double dropout_rate) : activation(kind), rate(dropout_rate) {}

  Tensor forward(const Tensor& x) override {
    const std::vector<Tensor> halves = chunk(x, 2, -1);
    return dropout(gated_activation(halves[0], halves[1], activation), rate, is_training());
  }
};

nn::Module norm_layer(const ModernBertConfig& c) {
  return nn::LayerNorm(c.hidden_size, {.eps = c.norm_eps, .bias = c.norm_bias});
}

nn::Module dense(const ModernBertConfig& c, int64_t outputs, bool bias) {
  return nn::Linear(c.hidden_size, outputs, {bias, c.initializer_range});
}

nn::Module modernbert_block(const ModernBertConfig& c, int64_t layer) {
  const bool is_global = is_global_layer(c, layer);
  AttentionOptions attention{.heads = c.num_attention_heads, .dropout = c.attention_dropout};
  if (!is_global) attention.sliding_window = c.local_attention / 2 + 1;
  nn::TransformerBlock block({
      .width = c.hidden_size,
      .norm = norm_layer(c),
      .norm_first = true,
      .fused_qkv = true,
      .attention = attention,
      .attention_output_dropout = c.attention_dropout,
      .mlp = {.width = c.intermediate_size, .bias = c.mlp_bias},
      .linear = {c.attention_bias, c.initializer_range},
      .names = {.attention_norm = "attn_norm",
                .qkv = "attn.Wqkv",
                .attention_output = "attn.Wo",
                .intermediate = "mlp.Wi",
                .output = "mlp.Wo"},
      .rope_frequencies =
          rope_frequencies(c.hidden_size / c.num_attention_heads,
                           is_global ? c.global_rope_theta : c.local_rope_theta, {}),
  });
  if (layer == 0) block.attention_norm = nn::Identity();  // the embeddings have just had one
  block.intermediate = dense(c, 2 * c.intermediate_size, c.mlp_bias);
  block.activation = JoinedGate(c.hidden_activation, c.mlp_dropout);
  return block;
}

nn::Module modernbert_encoder(const ModernBertConfig& c) {
  Encoder encoder({.word_embeddings = "embeddings.tok_embeddings",
                   .norm = "embeddings.norm",
                   .layers = "layers"});
  encoder.word_embeddings = nn::Embedding(
      c.vocab_size, c.hidden_size, {.padding_idx = c.pad_token_id, .stddev = c.initializer_range});
  encoder.norm = norm_layer(c);
  encoder.dropout = nn::Dropout(c.embedding_dropout);
  for (int64_t i = 0; i < c.num_hidden_layers; ++i)
    encoder.layers.push_back(modernbert_block(c, i));
  encoder.final_norm = norm_layer(c);
  return encoder;
}

// With no labels, only the part that every head begins with.
std::vector<NamedModule> modernbert_head(const ModernBertConfig& c, int64_t labels) {
  std::vector<NamedModule> layers{{"head.dense", dense(c, c.hidden_size, c.classifier_bias)},
                                  {"head.act", nn::activation_layer(c.classifier_activation)},
                                  {"head.norm", norm_layer(c)}};
  if (labels > 0)
    layers.insert(layers.end(), {{"drop", nn::Dropout(c.classifier_dropout)},
                                 {"classifier", dense(c, labels, true)}});
  return layers;
}

}  // namespace

ModelFamily modernbert_family() {
  using Config = ModernBertConfig;
  const auto classifier = [](const Config& c, const HeadOptions& head) {
    TextClassifier model({"model", modernbert_encoder(c)}, modernbert_head(c, head.num_labels));
    model.pooling = c.classifier_pooling;
    return model;
  };
  const auto tagger = [](const Config& c, const HeadOptions& head) {
    return TokenClassifier({"model", modernbert_encoder(c)}, modernbert_head(c, head.num_labels));
  };
  const auto masked = [](const Config& c) {
    return MaskedLM({"model", modernbert_encoder(c)}, modernbert_head(c, 0), "decoder.bias");
  };
  return {.model_type = "modernbert",
          .title = "ModernBERT",
          .complete = complete_modernbert,
          .fixed_keys = {{"rope_scaling", "null"}, {"decoder_bias", "true"}},
          .dropout_keys = {"embedding_dropout", "attention_dropout", "mlp_dropout",
                           "classifier_dropout"},
          .heads = {{HeadKind::none, "ModernBertModel", builder<Config>(modernbert_encoder)},
                    {HeadKind::classification, "ModernBertForSequenceClassification",
                     builder<Config>(classifier)},
                    {HeadKind::token_classification, "ModernBertForTokenClassification",
                     builder<Config>(tagger)},
                    {HeadKind::masked_lm, "ModernBertForMaskedLM", builder<Config>(masked)}},
          .weights = {.prefixes = {"model."},
                      .tied = {{"decoder.weight", "model.embeddings.tok_embeddings.weight"}}}};
}

}  // namespace stretto::models
