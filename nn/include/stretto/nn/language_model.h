// What models of text share. Their inputs are "inputs", token ids [batch, length] with any padding
// at the end of each row, and optionally "lengths" [batch], the number of real tokens in each.
#pragma once

#include <optional>

#include "stretto/nn/module.h"

namespace stretto::detail {
struct LanguageModelHead;
}

namespace stretto::models {

/// Some of a packed batch's tokens.
struct TokenSubset {
  Tensor rows;      ///< Their places among all the tokens.
  Packing packing;  ///< How many each sequence has.
};

/// A batch of texts with the padding taken out.
struct PackedTokens {
  Packing packing;
  Tensor is_real;    ///< [batch, length]
  Tensor ids;        ///< [tokens]
  Tensor positions;  ///< [tokens]

  explicit PackedTokens(const NamedTensors& inputs);
  /// The real tokens that `wanted` [batch, length] marks.
  TokenSubset subset(const Tensor& wanted) const;
  /// Looks the positions up in a table. Throws if a text is longer than it.
  Tensor embed_positions(const nn::Module& table) const;
};

/// A model that predicts tokens. Called, it gives logits [batch, length, vocabulary]. Training goes
/// through `features` and `loss` instead, which never hold all of those.
class LanguageModel : public nn::Layer {
 public:
  Tensor forward(const Tensor& x) final { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) final;

  /// The token that each position should predict, [batch, length], or -100 for none.
  virtual Tensor targets(const NamedTensors& inputs) const = 0;
  /// What the logits are made from: a row for each position that `wanted` marks. Rows for the
  /// model's own `loss` may follow.
  virtual Tensor features(const NamedTensors& inputs, const Tensor& wanted) = 0;
  Tensor logits(const Tensor& features) const;  ///< Scores over the vocabulary, from `features`.
  /// The summed cross-entropy, given the features of the positions that have targets.
  virtual Tensor loss(const Tensor& features, const NamedTensors& inputs,
                      double label_smoothing) const;
  /// False if the loss has other terms, so that e to the loss is no perplexity.
  virtual bool loss_is_cross_entropy() const { return true; }

 protected:
  friend struct stretto::detail::LanguageModelHead;
  struct Head {
    Tensor weight;
    Tensor bias;
  };
  virtual Head head() const = 0;
  /// The weight of an embedding, to share with the head.
  static Tensor weight_of(const nn::Module& table);
  /// "labels", or else the ids themselves, with -100 over the padding.
  static Tensor real_labels(const NamedTensors& inputs);
};

}  // namespace stretto::models
