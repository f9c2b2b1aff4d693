#include "stretto/trainer/metrics.h"

#include <cmath>

#include "stretto/autograd/ops.h"
#include "stretto/nn/losses.h"

namespace stretto {

double MeanMetric::compute() const {
  return total_.defined() ? total_.item() / count_.item() : NAN;
}

void MeanMetric::add(const Tensor& terms, const Operand& count) {
  if (!total_.defined()) {
    total_ = zeros({}, {DType::f64, terms.device()});
    count_ = zeros_like(total_);
  }
  total_.add_(sum(terms.detach()));
  count_.add_(count);
}

void metrics::Accuracy::update(const Tensor& outputs, const Batch& batch) {
  const Tensor& given = batch["labels"];
  const Tensor labels = is_floating(given.dtype()) ? argmax(given, 1) : given;
  // A diverged model's NaN is the largest logit, but predicts nothing.
  const auto [largest, predicted] = max(outputs, 1);
  add((predicted == labels) & ~isnan(largest), sum(labels != kIgnoreIndex));
}

}  // namespace stretto
