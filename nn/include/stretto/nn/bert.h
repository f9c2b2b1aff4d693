// BERT (Devlin et al., 2018), with the parameter names and the config.json of transformers. Besides
// the inputs of every model of text, it takes optional "token_type_ids" [batch, length].
#pragma once

#include "stretto/nn/encoder.h"

namespace stretto::models {

/// BERT-base by default.
struct BertConfig {
  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  std::optional<double> classifier_dropout;  ///< `hidden_dropout_prob` by default.
  double layer_norm_eps = 1e-12;
  double initializer_range = 0.02;
  std::optional<int64_t> pad_token_id = 0;

  /// "tiny", "mini", "small", "medium", "base" or "large".
  static BertConfig named(const std::string& size);
  /// Throws if it describes another architecture.
  static BertConfig from_json(const std::string& text);
  std::string to_json() const;  ///< A config.json's contents.
};

/// The keys of its config.json.
void fields(BertConfig& c, Fields& list);

/// A post-norm block with separate query, key and value layers.
class BertLayer final : public nn::TransformerBlock {
 public:
  explicit BertLayer(const BertConfig& config);
};

/// The encoder, with every optional member of an Encoder.
class Bert final : public Encoder {
 public:
  BertConfig config;
  nn::Module pooler;  ///< Optional.

  explicit Bert(const BertConfig& settings, bool with_pooler = true);
  /// A summary of each text, from its first token's hidden state.
  Tensor pool(const Tensor& first_states) const;
  void members(nn::Members& list) override;
  ModelOrigin origin() const override;
};

/// Gives logits [batch, num_labels] for a text or a pair. One label is a value to regress.
class BertClassifier final : public nn::Layer, public FamilyModel {
 public:
  nn::Module bert, dropout, classifier;

  BertClassifier(const BertConfig& config, int64_t num_labels);
  Tensor forward(const Tensor& x) override { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) override;
  void members(nn::Members& list) override;
  ModelOrigin origin() const override;
};

/// Predicts "labels" [batch, length], which are -100 but at masked positions. With `next_sentence`
/// it also predicts "next_sentence_label" [batch]: 0 if the second text follows the first, else 1.
class BertPretraining final : public LanguageModel, public FamilyModel {
 public:
  nn::Module bert, transform, activation, norm;
  Parameter bias;
  nn::Module seq_relationship;  ///< Optional.

  explicit BertPretraining(const BertConfig& config, bool next_sentence = false);
  Tensor targets(const NamedTensors& inputs) const override;
  Tensor features(const NamedTensors& inputs, const Tensor& wanted) override;
  Tensor loss(const Tensor& features, const NamedTensors& inputs,
              double label_smoothing) const override;
  bool loss_is_cross_entropy() const override { return !seq_relationship.defined(); }
  void members(nn::Members& list) override;
  ModelOrigin origin() const override;
  void reset_parameters() override;

 private:
  Head head() const override;
};

}  // namespace stretto::models
