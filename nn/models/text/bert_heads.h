// The heads that BERT's descendants share.
#pragma once

#include "stretto/nn/bert.h"
#include "stretto/nn/stateless.h"

namespace stretto::models::detail {

inline nn::Module head_layer(const BertConfig& c, int64_t outputs) {
  return nn::Linear(c.hidden_size, outputs, {.stddev = c.initializer_range});
}

inline nn::Module head_dropout(const BertConfig& c) {
  return nn::Dropout(c.classifier_dropout.value_or(c.hidden_dropout_prob));
}

inline std::vector<NamedModule> token_head(const BertConfig& c, const HeadOptions& head) {
  return {{"dropout", head_dropout(c)}, {"classifier", head_layer(c, head.num_labels)}};
}

// RoBERTa's heads, which MPNet has too. `name` is the encoder's in checkpoints, and `title` begins
// the names of transformers' classes.
template <class Config>
std::vector<TaskHead> roberta_heads(const std::string& name, const std::string& title,
                                    nn::Module (*encoder)(const Config&)) {
  const auto classifier = [=](const Config& c, const HeadOptions& head) {
    return TextClassifier({name, encoder(c)},
                          {{"classifier.input_dropout", head_dropout(c)},
                           {"classifier.dense", head_layer(c, c.hidden_size)},
                           {"classifier.activation", nn::Tanh()},
                           {"classifier.dropout", head_dropout(c)},
                           {"classifier.out_proj", head_layer(c, head.num_labels)}});
  };
  const auto tagger = [=](const Config& c, const HeadOptions& head) {
    return TokenClassifier({name, encoder(c)}, token_head(c, head));
  };
  const auto masked = [=](const Config& c) {
    return MaskedLM(
        {name, encoder(c)},
        {{"lm_head.dense", head_layer(c, c.hidden_size)},
         {"lm_head.activation", nn::GELU()},
         {"lm_head.layer_norm", nn::LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps})}},
        "lm_head.bias");
  };
  return {
      {HeadKind::none, title + "Model", builder<Config>(encoder)},
      {HeadKind::classification, title + "ForSequenceClassification", builder<Config>(classifier)},
      {HeadKind::token_classification, title + "ForTokenClassification", builder<Config>(tagger)},
      {HeadKind::masked_lm, title + "ForMaskedLM", builder<Config>(masked)}};
}

inline WeightMap roberta_weights(const std::string& name) {
  return {
      .prefixes = {name + "."},
      .tied = {{"lm_head.decoder.weight", name + ".embeddings.word_embeddings.weight"},
               {"lm_head.decoder.bias", "lm_head.bias"}},
      .ignored = {".position_ids", ".token_type_ids", "pooler.dense.weight", "pooler.dense.bias"}};
}

// In these models the positions start after the id of the padding token, which is 1.
constexpr int64_t kPositionAfterPadding = 2;

}  // namespace stretto::models::detail
