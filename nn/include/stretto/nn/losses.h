// Losses are f32 or f64, whatever their inputs' width.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// How a loss combines its terms. The mean of no terms is 0, where PyTorch gives NaN.
/// `batchmean` is their sum over the size of their first dimension.
enum class Reduction : std::uint8_t { mean, sum, none, batchmean };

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
/// Half the square of a difference up to `delta`, and from there on a straight line.
Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::mean,
                  double delta = 1);
/// The same, divided by `beta`, so that the line's slope is 1.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      Reduction reduction = Reduction::mean, double beta = 1);
/// The Kullback-Leibler divergence of log-probabilities from probabilities, or with `log_target`
/// from more log-probabilities. Its definition is `batchmean`.
Tensor kl_div(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::mean,
              bool log_target = false);

/// The settings of `nll_loss`.
struct NllOptions {
  Tensor weight;  ///< Optional, one for each class. A mean divides by the labels' weights.
  int64_t ignore_index = kIgnoreIndex;
  Reduction reduction = Reduction::mean;
};

/// Minus each label's entry of log-probabilities [N, C] or [N, C, ...].
Tensor nll_loss(const Tensor& input, const Tensor& labels, const NllOptions& options = {});

/// The settings of `ctc_loss`.
struct CtcOptions {
  int64_t blank = 0;
  Reduction reduction =
      Reduction::mean;  ///< A mean first divides each term by its target's length.
  bool zero_infinity =
      false;  ///< Whether a target that can't fit its input costs 0, and not infinity.
};

/// Connectionist temporal classification (Graves et al., 2006), for `log_softmax` outputs
/// [time, batch, classes]. The targets are padded, [batch, longest], or joined end to end.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace stretto
