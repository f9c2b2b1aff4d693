// Deciding for a class at another probability than a half.
#pragma once

#include <cmath>

#include "stretto/autograd/ops.h"
#include "stretto/trainer/handle.h"
#include "stretto/trainer/metrics.h"

namespace stretto::detail {

// Logits that decide at 0 as these do at the threshold: for the second of two classes, or for each
// of several labels.
inline Tensor shifted_logits(const Tensor& logits, double threshold, bool is_multilabel) {
  const double log_odds = std::log(threshold / (1 - threshold));
  const Tensor wide = logits.detach().to(DType::f32);
  return is_multilabel ? wide - log_odds : wide - tensor({0.0, log_odds}, logits.device());
}

class ThresholdedMetric final : public Metric {
 public:
  ThresholdedMetric(Handle<Metric> inner, double threshold)
      : inner_(std::move(inner)), threshold_(threshold) {}

  std::string name() const override { return inner_->name(); }
  void reset() override { inner_->reset(); }
  void update(const Tensor& outputs, const Batch& batch) override {
    inner_->update(shifted_logits(outputs, threshold_, is_floating(batch["labels"].dtype())),
                   batch);
  }
  double compute() const override { return inner_->compute(); }
  void merge(const parallel::World& peers) override { inner_->merge(peers); }

 private:
  Handle<Metric> inner_;
  double threshold_;
};

}  // namespace stretto::detail
