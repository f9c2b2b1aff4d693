#pragma once

#include "stretto/data/batch.h"

namespace stretto {

/// Scores a model's outputs. It adds up its terms, so the batch size doesn't change the result.
class Metric {
 public:
  Metric() = default;
  Metric(const Metric&) = default;
  Metric& operator=(const Metric&) = default;
  virtual ~Metric() = default;

  /// Logged after "train/" or the evaluator's name.
  virtual std::string name() const = 0;
  virtual void reset() = 0;
  virtual void update(const Tensor& outputs, const Batch& batch) = 0;
  virtual double compute() const = 0;
};

/// A metric that is the mean of some terms. The sums stay tensors until `compute`.
class MeanMetric : public Metric {
 public:
  void reset() override { total_ = count_ = {}; }
  /// NaN if there were no terms.
  double compute() const override;

 protected:
  /// Adds the sum of `terms`, which stand for `count` values.
  void add(const Tensor& terms, const Operand& count);

 private:
  Tensor total_;
  Tensor count_;
};

namespace metrics {

/// How often the largest logit is the label's. Labels of -100 are left out; for probabilities, the
/// largest is the label.
class Accuracy final : public MeanMetric {
 public:
  std::string name() const override { return "accuracy"; }
  void update(const Tensor& outputs, const Batch& batch) override;
};

}  // namespace metrics
}  // namespace stretto
