#include "stretto/nn/bert.h"

#include "nn/models/text/transformer_parts.h"
#include "stretto/nn/init.h"
#include "stretto/nn/losses.h"

namespace stretto::models {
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

const Bert& encoder(const nn::Module& bert) {
  if (bert.as<Bert>() == nullptr)
    fail<ValueError>("the child 'bert' must stay a Bert; got {}. Replace its parts instead.",
                     bert.layer().describe());
  return *bert.as<Bert>();
}

Tensor first_positions(const NamedTensors& inputs) {
  const Tensor& ids = nn::input_named(inputs, "inputs");
  return (arange(ids.size(-1)) == 0).expand(ids.shape());
}

}  // namespace

BertLayer::BertLayer(const BertConfig& config)
    : query(square_dense(config)),
      key(square_dense(config)),
      value(square_dense(config)),
      attention(nn::Attention(
          {.heads = config.num_attention_heads, .dropout = config.attention_probs_dropout_prob})),
      attention_output(square_dense(config)),
      attention_dropout(nn::Dropout(config.hidden_dropout_prob)),
      attention_norm(norm_layer(config)),
      intermediate(dense(config, config.hidden_size, config.intermediate_size)),
      activation(detail::activation_layer(config.hidden_act)),
      output(dense(config, config.intermediate_size, config.hidden_size)),
      output_dropout(nn::Dropout(config.hidden_dropout_prob)),
      output_norm(norm_layer(config)) {}

Tensor BertLayer::attend(const Tensor& x) const {
  return attention(NamedTensors{{"query", query(x)}, {"key", key(x)}, {"value", value(x)}});
}

Tensor BertLayer::after_attention(const Tensor& x, const Tensor& attended) const {
  const Tensor h = add_and_norm(x, attention_output(attended), attention_dropout, attention_norm);
  return add_and_norm(h, output(detail::activated(intermediate, activation, h)), output_dropout,
                      output_norm);
}

Tensor BertLayer::forward_at(const Tensor& x, const TokenSubset& wanted) const {
  const Tensor attended = attend(x);
  const Override fewer(scope().packing, wanted.packing);
  return after_attention(x[wanted.rows], attended[wanted.rows]);
}

void BertLayer::members(nn::Members& list) {
  list.child("attention.self.query", query);
  list.child("attention.self.key", key);
  list.child("attention.self.value", value);
  list.child("attention.self.attention", attention);
  list.child("attention.output.dense", attention_output);
  list.child("attention.output.dropout", attention_dropout);
  list.child("attention.output.LayerNorm", attention_norm);
  list.child("intermediate.dense", intermediate);
  list.child("intermediate.activation", activation);
  list.child("output.dense", output);
  list.child("output.dropout", output_dropout);
  list.child("output.LayerNorm", output_norm);
}

Bert::Bert(const BertConfig& settings, bool with_pooler)
    : config(settings),
      word_embeddings(table(config, config.vocab_size, config.pad_token_id)),
      position_embeddings(table(config, config.max_position_embeddings)),
      token_type_embeddings(table(config, config.type_vocab_size)),
      norm(norm_layer(config)),
      dropout(nn::Dropout(config.hidden_dropout_prob)),
      pooler(with_pooler ? square_dense(config) : nn::Module()) {
  detail::check_stack("BERT", config.num_hidden_layers, config.hidden_size,
                      config.num_attention_heads);
  while (std::ssize(layers) < config.num_hidden_layers) layers.emplace_back(BertLayer(config));
}

Tensor Bert::encode(const NamedTensors& inputs, const Tensor& wanted) const {
  const PackedTokens tokens(inputs);
  const Override packed(scope().packing, tokens.packing);
  const auto given = inputs.find("token_type_ids");
  const Tensor types =
      given != inputs.end() ? pack(given->second, tokens.packing) : zeros_like(tokens.ids);
  Tensor x = dropout(norm(word_embeddings(tokens.ids) + token_type_embeddings(types) +
                          tokens.embed_positions(position_embeddings)));
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = run_block(layers[i], x);
  const TokenSubset subset = tokens.subset(wanted);
  const auto* last = layers.back().as<BertLayer>();
  return last != nullptr ? last->forward_at(x, subset) : layers.back()(x)[subset.rows];
}

Tensor Bert::forward_inputs(const NamedTensors& inputs) {
  const PackedTokens tokens(inputs);
  return unpack(encode(inputs, tokens.is_real), tokens.packing, tokens.is_real.size(1));
}

Tensor Bert::pool(const Tensor& first_states) const { return tanh(pooler(first_states)); }

void Bert::members(nn::Members& list) {
  list.child("embeddings.word_embeddings", word_embeddings);
  list.child("embeddings.position_embeddings", position_embeddings);
  list.child("embeddings.token_type_embeddings", token_type_embeddings);
  list.child("embeddings.LayerNorm", norm);
  list.child("embeddings.dropout", dropout);
  for (std::size_t i = 0; i < layers.size(); ++i)
    list.child(formatted("encoder.layer.{}", i), layers[i]);
  list.child("pooler.dense", pooler);
}

BertClassifier::BertClassifier(const BertConfig& config, int64_t num_labels)
    : bert(Bert(config)),
      dropout(nn::Dropout(config.classifier_dropout.value_or(config.hidden_dropout_prob))),
      classifier(dense(config, config.hidden_size, num_labels)) {}

Tensor BertClassifier::forward_inputs(const NamedTensors& inputs) {
  const Bert& body = encoder(bert);
  return classifier(dropout(body.pool(body.encode(inputs, first_positions(inputs)))));
}

void BertClassifier::members(nn::Members& list) {
  list.child("bert", bert);
  list.child("dropout", dropout);
  list.child("classifier", classifier);
}

BertPretraining::BertPretraining(const BertConfig& config, bool next_sentence)
    : bert(Bert(config, next_sentence)),
      transform(square_dense(config)),
      activation(detail::activation_layer(config.hidden_act)),
      norm(norm_layer(config)),
      bias(zeros({config.vocab_size})),
      seq_relationship(next_sentence ? dense(config, config.hidden_size, 2) : nn::Module()) {}

Tensor BertPretraining::targets(const NamedTensors& inputs) const {
  nn::input_named(inputs, "labels");  // the ids themselves would be no task at all
  return real_labels(inputs);
}

Tensor BertPretraining::features(const NamedTensors& inputs, const Tensor& wanted) {
  const Bert& body = encoder(bert);
  const auto transformed = [&](const Tensor& x) {
    return norm(detail::activated(transform, activation, x));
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
  return {weight_of(encoder(bert).word_embeddings), bias};
}

void BertPretraining::members(nn::Members& list) {
  list.child("bert", bert);
  list.child("cls.predictions.transform.dense", transform);
  list.child("cls.predictions.transform.activation", activation);
  list.child("cls.predictions.transform.LayerNorm", norm);
  list.parameter("cls.predictions.bias", bias);
  list.child("cls.seq_relationship", seq_relationship);
}

void BertPretraining::reset_parameters() { nn::init::zeros_(bias); }

}  // namespace stretto::models
