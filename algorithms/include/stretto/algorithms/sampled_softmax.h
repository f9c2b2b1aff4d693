// A language model's loss over a sample of its vocabulary (Jean et al., 2015).
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of sampled softmax.
struct SampledSoftmaxOptions {
  int64_t samples = 1024;  ///< Tokens that are scored in a step, besides the batch's own targets.
};
void fields(SampledSoftmaxOptions& o, Fields& list);

namespace functional {

/// Some of a head's classes, whose logits stand for all.
struct SampledClasses {
  Tensor classes;      ///< In order.
  Tensor log_weights;  ///< For each, the log of how many classes it stands for.
  Tensor places;       ///< For every class, its place among those, or -1.
};

/// Takes every label, and `samples` other classes, the likelier the larger their `counts`. With the
/// weights, a softmax's denominator over them is an unbiased estimate of the whole one.
SampledClasses sample_classes(const Tensor& labels, const Tensor& counts,
                              const SampledSoftmaxOptions& options = {});

/// An estimate of `linear_cross_entropy`, from those classes alone. The bias is optional.
Tensor sampled_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                             const Tensor& labels, const SampledClasses& sampled);

}  // namespace functional

namespace algorithms {

/// Takes the place of a language model's loss in training. Evaluation scores every token.
class SampledSoftmax final : public Algorithm {
 public:
  explicit SampledSoftmax(const SampledSoftmaxOptions& options = {});
  void on(Event event, State& state) override;
  int place() const override { return 100; }  // after any method that changes the batch

 private:
  SampledSoftmaxOptions options_;
  Tensor counts_;
  std::shared_ptr<std::optional<functional::SampledClasses>> sampled_;  // shared with the loss
};

}  // namespace algorithms
}  // namespace stretto
