#include "stretto/nn/bert.h"

#include "base/format.h"
#include "nn/models/text/bert_heads.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"
#include "stretto/nn/losses.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {

void fields(BertConfig& c, Fields& list) {
  list.add("vocab_size", c.vocab_size).within(1, kMaxConfigSize);
  list.add("hidden_size", c.hidden_size).within(1, kMaxConfigSize);
  list.add("num_hidden_layers", c.num_hidden_layers).within(1, kMaxConfigLayers);
  list.add("num_attention_heads", c.num_attention_heads).within(1, kMaxConfigSize);
  list.add("intermediate_size", c.intermediate_size).within(1, kMaxConfigSize);
  list.add("max_position_embeddings", c.max_position_embeddings).within(1, kMaxConfigSize);
  list.add("type_vocab_size", c.type_vocab_size).within(1, kMaxConfigSize);
  add_activation(list, "hidden_act", c.hidden_act);
  list.add("hidden_dropout_prob", c.hidden_dropout_prob).within(0, 1);
  list.add("attention_probs_dropout_prob", c.attention_probs_dropout_prob).within(0, 1);
  list.add("classifier_dropout", c.classifier_dropout).within(0, 1);
  list.add("layer_norm_eps", c.layer_norm_eps).within(0, 1);
  list.add("initializer_range", c.initializer_range).at_least(0);
  list.add("pad_token_id", c.pad_token_id).at_least(0);
}

ModelFamily bert_family() {
  const auto size = [](int64_t layers, int64_t width) {
    return write_fields(BertConfig{.hidden_size = width,
                                   .num_hidden_layers = layers,
                                   .num_attention_heads = width / 64,
                                   .intermediate_size = 4 * width});
  };
  const auto base = [](const BertConfig& c) { return Bert(c); };
  const auto classifier = [](const BertConfig& c, const HeadOptions& head) {
    return BertClassifier(c, head.num_labels);
  };
  const auto tagger = [](const BertConfig& c, const HeadOptions& head) {
    return TokenClassifier({"bert", Bert(c, false)}, detail::token_head(c, head));
  };
  const auto masked = [](const BertConfig& c) { return BertPretraining(c); };
  const auto paired = [](const BertConfig& c) { return BertPretraining(c, true); };
  return {
      .model_type = "bert",
      .title = "BERT",
      .complete = complete_config<BertConfig>,
      .fixed_keys = {{"position_embedding_type", "absolute"},
                     {"is_decoder", "false"},
                     {"add_cross_attention", "false"}},
      .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"},
      .identifying_key = "hidden_size",
      .sizes = {{"tiny", size(2, 128)},
                {"mini", size(4, 256)},
                {"small", size(4, 512)},
                {"medium", size(8, 512)},
                {"base", size(12, 768)},
                {"large", size(24, 1024)}},
      .default_size = "base",
      .heads = {{HeadKind::none, "BertModel", builder<BertConfig>(base)},
                {HeadKind::classification, "BertForSequenceClassification",
                 builder<BertConfig>(classifier), "bert_classifier"},
                {HeadKind::masked_lm, "BertForMaskedLM", builder<BertConfig>(masked),
                 "bert_pretraining"},
                {HeadKind::masked_lm_and_next_sentence, "BertForPreTraining",
                 builder<BertConfig>(paired)},
                {HeadKind::token_classification, "BertForTokenClassification",
                 builder<BertConfig>(tagger)}},
      .weights = {
          .prefixes = {"bert."},
          .renamed = {{"LayerNorm.gamma", "LayerNorm.weight"},
                      {"LayerNorm.beta", "LayerNorm.bias"}},
          .tied = {{"cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"},
                   {"cls.predictions.decoder.bias", "cls.predictions.bias"}},
          .ignored = {".position_ids"},
          .optional = {"pooler.dense.weight", "pooler.dense.bias"}}};
}

BertConfig BertConfig::named(const std::string& size) {
  return read_fields<BertConfig>(bert_family().config_of_size(size));
}

BertConfig BertConfig::from_json(const std::string& text) {
  return read_fields<BertConfig>(bert_family().read_config(text));
}

std::string BertConfig::to_json() const { return bert_family().write_config(write_fields(*this)); }

namespace {

nn::Module dense(const BertConfig& config, int64_t inputs, int64_t outputs) {
  return nn::Linear(inputs, outputs, {.stddev = config.initializer_range});
}

nn::Module square_dense(const BertConfig& config) {
  return dense(config, config.hidden_size, config.hidden_size);
}

nn::Module table(const BertConfig& config, int64_t rows, std::optional<int64_t> padding = {}) {
  return nn::Embedding(rows, config.hidden_size,
                       {.padding_idx = padding, .stddev = config.initializer_range});
}

nn::Module norm_layer(const BertConfig& config) {
  return nn::LayerNorm(config.hidden_size, {.eps = config.layer_norm_eps});
}

const Bert& bert_in(const nn::Module& bert) {
  if (bert.as<Bert>() == nullptr)
    fail<ValueError>("the child 'bert' must stay a Bert; got {}. Replace its parts instead.",
                     bert.layer().describe());
  return *bert.as<Bert>();
}

// These classes can be built without the family, and their config is a public member.
ModelOrigin bert_origin(const Bert& bert, HeadKind head, const HeadOptions& options = {}) {
  return {std::make_shared<ModelFamily>(bert_family()), head, write_fields(bert.config), options};
}

}  // namespace

BertLayer::BertLayer(const BertConfig& config)
    : TransformerBlock({
          .width = config.hidden_size,
          .norm = norm_layer(config),
          .attention = {.heads = config.num_attention_heads,
                        .dropout = config.attention_probs_dropout_prob},
          .attention_output_dropout = config.hidden_dropout_prob,
          .mlp = {config.intermediate_size, config.hidden_act, config.hidden_dropout_prob},
          .linear = {.stddev = config.initializer_range},
          .names = {.attention_norm = "attention.output.LayerNorm",
                    .query = "attention.self.query",
                    .key = "attention.self.key",
                    .value = "attention.self.value",
                    .attention = "attention.self.attention",
                    .attention_output = "attention.output.dense",
                    .attention_dropout = "attention.output.dropout",
                    .intermediate = "intermediate.dense",
                    .activation = "intermediate.activation",
                    .output = "output.dense",
                    .output_dropout = "output.dropout",
                    .output_norm = "output.LayerNorm"},
      }) {}

Bert::Bert(const BertConfig& settings, bool with_pooler) : config(settings) {
  if (config.num_hidden_layers < 1)
    fail<ValueError>("BERT: needs at least one layer; got {}.", config.num_hidden_layers);
  word_embeddings = table(config, config.vocab_size, config.pad_token_id);
  position_embeddings = table(config, config.max_position_embeddings);
  token_type_embeddings = table(config, config.type_vocab_size);
  norm = norm_layer(config);
  dropout = nn::Dropout(config.hidden_dropout_prob);
  if (with_pooler) pooler = square_dense(config);
  while (std::ssize(layers) < config.num_hidden_layers) layers.emplace_back(BertLayer(config));
}

Tensor Bert::pool(const Tensor& first_states) const { return tanh(pooler(first_states)); }

void Bert::members(nn::Members& list) {
  Encoder::members(list);
  list.child("pooler.dense", pooler);
}

ModelOrigin Bert::origin() const { return bert_origin(*this, HeadKind::none); }

BertClassifier::BertClassifier(const BertConfig& config, int64_t num_labels)
    : bert(Bert(config)),
      dropout(nn::Dropout(config.classifier_dropout.value_or(config.hidden_dropout_prob))),
      classifier(dense(config, config.hidden_size, num_labels)) {}

Tensor BertClassifier::forward_inputs(const NamedTensors& inputs) {
  const Bert& body = bert_in(bert);
  return classifier(dropout(body.pool(body.encode(inputs, first_positions(inputs)))));
}

void BertClassifier::members(nn::Members& list) {
  list.child("bert", bert);
  list.child("dropout", dropout);
  list.child("classifier", classifier);
}

ModelOrigin BertClassifier::origin() const {
  const NamedTensors weights = classifier.state_dict();
  return bert_origin(bert_in(bert), HeadKind::classification,
                     {weights.contains("bias") ? weights.at("bias").numel() : 0});
}

BertPretraining::BertPretraining(const BertConfig& config, bool next_sentence)
    : bert(Bert(config, next_sentence)),
      transform(square_dense(config)),
      activation(nn::activation_layer(config.hidden_act)),
      norm(norm_layer(config)),
      bias(zeros({config.vocab_size})),
      seq_relationship(next_sentence ? dense(config, config.hidden_size, 2) : nn::Module()) {}

Tensor BertPretraining::targets(const NamedTensors& inputs) const {
  nn::input_named(inputs, "labels");  // the ids themselves would be no task at all
  return real_labels(inputs);
}

Tensor BertPretraining::features(const NamedTensors& inputs, const Tensor& wanted) {
  const Bert& body = bert_in(bert);
  const auto transformed = [&](const Tensor& x) {
    return norm(nn::Sequential{transform, activation}.forward(x));
  };
  if (!seq_relationship.defined()) return transformed(body.encode(inputs, wanted));
  const Tensor is_first = first_positions(inputs);
  const Tensor either = wanted | is_first;
  const Tensor states = body.encode(inputs, either);
  return cat({transformed(states[wanted[either]]), body.pool(states[is_first[either]])});
}

Tensor BertPretraining::loss(const Tensor& features, const NamedTensors& inputs,
                             double label_smoothing) const {
  Tensor masked = LanguageModel::loss(features, inputs, label_smoothing);
  if (!seq_relationship.defined()) return masked;
  // The sum will be divided by the number of targets, so each pair counts as often as it has them.
  const Tensor counts = sum(targets(inputs) != kIgnoreIndex, 1);
  const Tensor scores = seq_relationship(features.slice(0, features.size(0) - counts.numel()));
  return masked +
         sum(cross_entropy_rows(scores, nn::input_named(inputs, "next_sentence_label")) * counts);
}

LanguageModel::Head BertPretraining::head() const {
  return {weight_of(bert_in(bert).word_embeddings), bias};
}

void BertPretraining::members(nn::Members& list) {
  list.child("bert", bert);
  list.child("cls.predictions.transform.dense", transform);
  list.child("cls.predictions.transform.activation", activation);
  list.child("cls.predictions.transform.LayerNorm", norm);
  list.parameter("cls.predictions.bias", bias);
  list.child("cls.seq_relationship", seq_relationship);
}

ModelOrigin BertPretraining::origin() const {
  return bert_origin(bert_in(bert), seq_relationship.defined()
                                        ? HeadKind::masked_lm_and_next_sentence
                                        : HeadKind::masked_lm);
}

void BertPretraining::reset_parameters() { nn::init::zeros_(bias); }

}  // namespace stretto::models
