#include "stretto/trainer/metrics.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/losses.h"

namespace stretto {

void Metric::merge(const parallel::World& peers) {
  if (peers.size() > 1)
    fail<ValueError>(
        "the metric {} can't be summed over processes. Derive it from MeanMetric, or give it a "
        "merge.",
        name());
}

void MeanMetric::merge(const parallel::World& peers) {
  const Tensor sums =
      total_.defined() ? tensor(std::vector{total_.item(), count_.item()}) : zeros({2}, DType::f64);
  peers.all_reduce(sums);
  total_ = sums[0];
  count_ = sums[1];
}

double MeanMetric::compute() const {
  return total_.defined() ? total_.item() / count_.item() : NAN;
}

void MeanMetric::add(const Tensor& terms, const Operand& count) {
  if (!total_.defined()) {
    total_ = zeros({}, {DType::f64, terms.device()});
    count_ = zeros({}, DType::f64);
  }
  total_.add_(sum(is_floating(terms.dtype()) ? terms.detach().to(DType::f64) : terms));
  count_ = count_ + count;
}

namespace metrics {
namespace {

Tensor class_labels(const Batch& batch) {
  const Tensor& labels = batch["labels"];
  return is_floating(labels.dtype()) ? argmax(labels, 1) : labels.to(DType::i64);
}

Tensor counted(const Tensor& labels) { return sum(labels != kIgnoreIndex); }

// Outputs and labels as two lists of the same length.
std::pair<Tensor, Tensor> paired_values(const std::string& metric, const Tensor& outputs,
                                        const Batch& batch) {
  const Tensor& labels = batch["labels"];
  if (outputs.squeeze().shape() != labels.squeeze().shape()) {
    fail<ShapeError>(
        "the metric {} compares values, so outputs {} and labels {} must match. Use it for "
        "regression.",
        metric, outputs.shape(), labels.shape());
  }
  return {outputs.detach().flatten().to(DType::f64),
          labels.to(outputs.device()).flatten().to(DType::f64)};
}

void require_classes(const std::string& metric, const Tensor& outputs, const Batch& batch) {
  if (outputs.dim() < 2 ||
      (is_floating(batch["labels"].dtype()) && batch["labels"].shape() != outputs.shape())) {
    fail<ShapeError>(
        "the metric {} needs logits and class labels; got {} and {} {}. Use it for classification.",
        metric, outputs.shape(), batch["labels"].dtype(), batch["labels"].shape());
  }
}

double correlation(const Tensor& a, const Tensor& b) {
  const Tensor x = a - mean(a);
  const Tensor y = b - mean(b);
  return (dot(x, y) / (norm(x) * norm(y))).item();
}

// Tied values share the mean of their ranks.
Tensor ranks(const Tensor& values) {
  const auto [sorted, order] = sort(values);
  const Tensor run = cumsum(sorted != pad(sorted, {1, -1}, PadMode::replicate), 0);
  const Tensor positions = arange(values.numel(), options_of(values));
  const Tensor none = zeros_like(positions);
  const Tensor mean_position =
      index_add(none, 0, run, positions) / index_add(none, 0, run, none + 1);
  return where(isnan(values), NAN, scatter(none, 0, order, mean_position[run]));
}

}  // namespace

void Mean::update(const Tensor& outputs, const Batch& batch) {
  const Tensor terms = terms_(outputs, batch);
  add(terms, terms.numel());
}

void Accuracy::update(const Tensor& outputs, const Batch& batch) {
  require_classes(name(), outputs, batch);
  const Tensor labels = class_labels(batch);
  // A diverged model's NaN is the largest logit, but predicts nothing.
  const auto [largest, predicted] = max(outputs, 1);
  add((predicted == labels) & ~isnan(largest), counted(labels));
}

TopKAccuracy::TopKAccuracy(int64_t k) : k_(k) {
  if (k < 1) fail<ValueError>("top-k accuracy needs k of at least 1; got {}.", k);
}

std::string TopKAccuracy::name() const { return formatted("top{}_accuracy", k_); }

void TopKAccuracy::update(const Tensor& outputs, const Batch& batch) {
  require_classes(name(), outputs, batch);
  const Tensor labels = class_labels(batch);
  const auto [largest, predicted] = topk(outputs, std::min(k_, outputs.size(1)), 1);
  add((predicted == labels.unsqueeze(1)) & ~isnan(largest), counted(labels));
}

void CrossEntropy::update(const Tensor& outputs, const Batch& batch) {
  require_classes(name(), outputs, batch);
  add(cross_entropy(outputs.detach(), batch["labels"], {.reduction = Reduction::none}),
      counted(class_labels(batch)));
}

double Perplexity::compute() const { return std::exp(CrossEntropy::compute()); }

void RMSE::update(const Tensor& outputs, const Batch& batch) {
  const auto [predicted, actual] = paired_values(name(), outputs, batch);
  add(square(predicted - actual), actual.numel());
}

double RMSE::compute() const { return std::sqrt(MeanMetric::compute()); }

void MAE::update(const Tensor& outputs, const Batch& batch) {
  const auto [predicted, actual] = paired_values(name(), outputs, batch);
  add(abs(predicted - actual), actual.numel());
}

void ClassCounts::update(const Tensor& outputs, const Batch& batch) {
  require_classes(name(), outputs, batch);
  const Tensor is_counted = class_labels(batch).flatten() != kIgnoreIndex;
  const Tensor labels = where(is_counted, class_labels(batch).flatten(), 0);
  const Tensor guesses = argmax(outputs, 1).flatten();
  if (!actual.defined())
    actual = predicted = correct = zeros({outputs.size(1)}, {DType::f64, outputs.device()});
  const Tensor one = is_counted.to(outputs.device()).to(DType::f64);
  actual = index_add(actual, 0, labels, one);
  predicted = index_add(predicted, 0, guesses, one);
  correct = index_add(correct, 0, labels, one * (guesses == labels));
}

void ClassCounts::merge(const parallel::World& peers) {
  const NamedTensors own = actual.defined()
                               ? NamedTensors{{"counts", stack({actual, predicted, correct})}}
                               : NamedTensors();
  std::vector<Tensor> parts;
  for (const NamedTensors& part : peers.all_gather(own)) {
    if (!part.empty()) parts.push_back(part.at("counts"));
  }
  if (parts.empty()) return;
  const Tensor counts = sum(stack(parts), 0);
  actual = counts[0];
  predicted = counts[1];
  correct = counts[2];
}

double F1::compute() const {
  if (!actual.defined()) return NAN;
  const Tensor mentions = actual + predicted;
  const Tensor scores = 2 * correct / clamp_min(mentions, 1);
  if (positive) return scores[*positive].item();
  return (scores.numel() == 2 ? scores[1] : mean(scores[mentions > 0])).item();
}

double BalancedAccuracy::compute() const {
  return actual.defined() ? mean((correct / actual)[actual > 0]).item() : NAN;
}

double Dice::compute() const {
  if (!actual.defined()) return NAN;
  const Tensor mentions = (actual + predicted).slice(0, 1);
  return mean((2 * correct.slice(0, 1) / mentions)[mentions > 0]).item();
}

double MeanIoU::compute() const {
  if (!actual.defined()) return NAN;
  const Tensor unions = actual + predicted - correct;
  return mean((correct / unions)[unions > 0]).item();
}

double Matthews::compute() const {
  if (!actual.defined()) return NAN;
  const double count = sum(actual).item();
  const double spread = (count * count - dot(predicted, predicted).item()) *
                        (count * count - dot(actual, actual).item());
  return spread > 0
             ? (count * sum(correct).item() - dot(predicted, actual).item()) / std::sqrt(spread)
             : 0;
}

void Pairs::update(const Tensor& outputs, const Batch& batch) {
  const auto [left, right] = paired_values(name(), outputs, batch);
  predicted.push_back(left.clone());
  actual.push_back(right.clone());
}

void Pairs::merge(const parallel::World& peers) {
  const NamedTensors own =
      actual.empty() ? NamedTensors()
                     : NamedTensors{{"predicted", cat(predicted)}, {"actual", cat(actual)}};
  reset();
  for (const NamedTensors& part : peers.all_gather(own)) {
    if (part.empty()) continue;
    predicted.push_back(part.at("predicted"));
    actual.push_back(part.at("actual"));
  }
}

double Pearson::compute() const {
  return actual.empty() ? NAN : correlation(cat(predicted), cat(actual));
}

double Spearman::compute() const {
  return actual.empty() ? NAN : correlation(ranks(cat(predicted)), ranks(cat(actual)));
}

}  // namespace metrics
}  // namespace stretto
