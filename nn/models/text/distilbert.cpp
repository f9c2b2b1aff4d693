// DistilBERT (Sanh et al., 2019): half of BERT's layers, with no token types and no pooler. The
// config.json and the parameter names are those of transformers.
#include "nn/models/text/source_config.h"
#include "stretto/nn/encoder.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

struct DistilBertConfig {
  int64_t vocab_size = 30522;
  int64_t max_position_embeddings = 512;
  int64_t n_layers = 6;
  int64_t n_heads = 12;
  int64_t dim = 768;
  int64_t hidden_dim = 3072;
  Activation activation = Activation::gelu;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double seq_classif_dropout = 0.2;
  double initializer_range = 0.02;
  std::optional<int64_t> pad_token_id = 0;
};

void fields(DistilBertConfig& c, Fields& list) {
  list.add("vocab_size", c.vocab_size).within(1, kMaxConfigSize);
  list.add("max_position_embeddings", c.max_position_embeddings).within(1, kMaxConfigSize);
  list.add("n_layers", c.n_layers).within(1, kMaxConfigLayers);
  list.add("n_heads", c.n_heads).within(1, kMaxConfigSize);
  list.add("dim", c.dim).within(1, kMaxConfigSize);
  list.add("hidden_dim", c.hidden_dim).within(1, kMaxConfigSize);
  add_activation(list, "activation", c.activation);
  list.add("dropout", c.dropout).within(0, 1);
  list.add("attention_dropout", c.attention_dropout).within(0, 1);
  list.add("seq_classif_dropout", c.seq_classif_dropout).within(0, 1);
  list.add("initializer_range", c.initializer_range).at_least(0);
  list.add("pad_token_id", c.pad_token_id).at_least(0);
}

nn::Module dense(const DistilBertConfig& c, int64_t outputs) {
  return nn::Linear(c.dim, outputs, {.stddev = c.initializer_range});
}

nn::Module norm_layer(const DistilBertConfig& c) { return nn::LayerNorm(c.dim, {.eps = 1e-12}); }

nn::Module distilbert_block(const DistilBertConfig& c) {
  return nn::TransformerBlock({
      .width = c.dim,
      .norm = norm_layer(c),
      .attention = {.heads = c.n_heads, .dropout = c.attention_dropout},
      .mlp = {c.hidden_dim, c.activation, c.dropout},
      .linear = {.stddev = c.initializer_range},
      .names = {.attention_norm = "sa_layer_norm",
                .query = "attention.q_lin",
                .key = "attention.k_lin",
                .value = "attention.v_lin",
                .attention = "attention.attention",
                .attention_output = "attention.out_lin",
                .intermediate = "ffn.lin1",
                .activation = "ffn.activation",
                .output = "ffn.lin2",
                .output_dropout = "ffn.dropout",
                .output_norm = "output_layer_norm"},
  });
}

nn::Module distilbert_encoder(const DistilBertConfig& c) {
  Encoder encoder({.layers = "transformer.layer"});
  encoder.word_embeddings = nn::Embedding(
      c.vocab_size, c.dim, {.padding_idx = c.pad_token_id, .stddev = c.initializer_range});
  encoder.position_embeddings =
      nn::Embedding(c.max_position_embeddings, c.dim, {.stddev = c.initializer_range});
  encoder.norm = norm_layer(c);
  encoder.dropout = nn::Dropout(c.dropout);
  for (int64_t i = 0; i < c.n_layers; ++i) encoder.layers.push_back(distilbert_block(c));
  return encoder;
}

nn::Module distilbert_classifier(const DistilBertConfig& c, const HeadOptions& head) {
  return TextClassifier{{"distilbert", distilbert_encoder(c)},
                        {{"pre_classifier", dense(c, c.dim)},
                         {"activation", nn::ReLU()},
                         {"dropout", nn::Dropout(c.seq_classif_dropout)},
                         {"classifier", dense(c, head.num_labels)}}};
}

nn::Module distilbert_tagger(const DistilBertConfig& c, const HeadOptions& head) {
  return TokenClassifier{
      {"distilbert", distilbert_encoder(c)},
      {{"dropout", nn::Dropout(c.dropout)}, {"classifier", dense(c, head.num_labels)}}};
}

nn::Module distilbert_masked_lm(const DistilBertConfig& c) {
  return MaskedLM{{"distilbert", distilbert_encoder(c)},
                  {{"vocab_transform", dense(c, c.dim)},
                   {"activation", nn::activation_layer(c.activation)},
                   {"vocab_layer_norm", norm_layer(c)}},
                  "vocab_projector.bias"};
}

}  // namespace

ModelFamily distilbert_family() {
  using Config = DistilBertConfig;
  return {.model_type = "distilbert",
          .title = "DistilBERT",
          .complete =
              detail::with_aliases(complete_config<Config>, {{"hidden_size", "dim"},
                                                             {"num_attention_heads", "n_heads"},
                                                             {"num_hidden_layers", "n_layers"}}),
          .fixed_keys = {{"sinusoidal_pos_embds", "false"}},
          .dropout_keys = {"dropout", "attention_dropout", "seq_classif_dropout"},
          .sizes = {{"tiny", write_fields(Config{
                                 .n_layers = 2, .n_heads = 2, .dim = 128, .hidden_dim = 512})},
                    {"base", write_fields(Config())}},
          .default_size = "base",
          .heads = {{HeadKind::none, "DistilBertModel", builder<Config>(distilbert_encoder)},
                    {HeadKind::classification, "DistilBertForSequenceClassification",
                     builder<Config>(distilbert_classifier), "distilbert_classifier"},
                    {HeadKind::masked_lm, "DistilBertForMaskedLM",
                     builder<Config>(distilbert_masked_lm), "distilbert_pretraining"},
                    {HeadKind::token_classification, "DistilBertForTokenClassification",
                     builder<Config>(distilbert_tagger)}},
          .weights = {
              .prefixes = {"distilbert."},
              .renamed = {{"LayerNorm.gamma", "LayerNorm.weight"},
                          {"LayerNorm.beta", "LayerNorm.bias"}},
              .tied = {{"vocab_projector.weight", "distilbert.embeddings.word_embeddings.weight"}},
              .ignored = {".position_ids"}}};
}

}  // namespace stretto::models
