// Losses are f32 or f64, whatever their inputs' width.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// How a loss combines its terms. The mean of no terms is 0, where PyTorch gives NaN.
enum class Reduction : std::uint8_t { mean, sum, none };

/// What a classifier should predict. Mixed and smoothed labels stay as labels, not a dense matrix.
struct Targets {
  Tensor labels;          ///< Class indices, or probabilities with the logits' shape.
  Tensor partner_labels;  ///< Optional: a second label for each sample,
  Tensor partner_weight;  ///< and its share of that sample's target.
  double smoothing = 0;   ///< The share that is spread evenly over all classes.
  Tensor class_weights;   ///< Optional: how much each class counts.

  Targets() = default;
  Targets(Tensor values) : labels(std::move(values)) {}
};

/// The label that marks a position as having no target, unless another is named.
inline constexpr int64_t kIgnoreIndex = -100;

/// The settings of `cross_entropy`.
struct CrossEntropyOptions {
  int64_t ignore_index =
      kIgnoreIndex;  ///< Positions with this label add nothing, and aren't counted.
  double label_smoothing = 0;
  Reduction reduction = Reduction::mean;
  Tensor weight;  ///< Optional, one for each class. For integer labels, a mean divides by theirs.
};

/// Logits are [N, C] or [N, C, ...]; labels have their shape without C.
Tensor cross_entropy(const Tensor& logits, const Targets& targets,
                     const CrossEntropyOptions& options = {});

/// The targets as f32 probabilities of the logits' shape and device: zeros where a label is -100.
Tensor dense_targets(const Tensor& logits, const Targets& targets);

/// The settings of `dice_loss`.
struct DiceOptions {
  bool include_background = true;      ///< Whether class 0 counts.
  bool ignore_absent_classes = false;  ///< Whether a sample counts only the classes that it has.
  double smoothing = 1e-5;             ///< Added above and below the line.
  Reduction reduction = Reduction::mean;
};

/// For each sample of logits [N, C, ...], the mean over the classes of 1 - 2 sum(p y) / sum(p + y),
/// where p is the softmax. Pixels labelled -100 add nothing.
Tensor dice_loss(const Tensor& logits, const Targets& targets, const DiceOptions& options = {});

/// The input holds probabilities. As in PyTorch, each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            Reduction reduction = Reduction::mean);
/// Safe for logits of any size, so prefer it to a sigmoid and the above.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction = Reduction::mean);
/// Squared differences.
Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::mean);
/// Absolute differences.
Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::mean);

}  // namespace stretto
