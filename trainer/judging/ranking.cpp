#include "trainer/judging/ranking.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/conll.h"
#include "stretto/nn/losses.h"
#include "stretto/trainer/metrics.h"

namespace stretto {
namespace detail {

std::pair<Tensor, Tensor> class_scores(const Tensor& logits, const Tensor& labels) {
  const bool are_indices = !is_floating(labels.dtype());
  if (logits.dim() != 2 || (are_indices ? labels.dim() != 1 : labels.shape() != logits.shape()))
    fail<ShapeError>(
        "ROC-AUC and average precision need logits [batch, classes] and their labels; got {} and "
        "{} {}.",
        logits.shape(), labels.dtype(), labels.shape());
  const Tensor wide = logits.detach().to(Device::cpu()).to(DType::f32);
  const Tensor truth = labels.to(Device::cpu());
  if (!are_indices) return {wide, truth > 0.5};
  const Tensor known = wide[truth != kIgnoreIndex];
  const Tensor marks = truth[truth != kIgnoreIndex].unsqueeze(1) == arange(wide.size(1));
  if (wide.size(1) == 2)
    return {known.narrow(1, 1, 1) - known.narrow(1, 0, 1), marks.narrow(1, 1, 1)};
  return {log_softmax(known, 1), marks};
}

Ranking::Ranking(const Tensor& scores, const Tensor& is_positive) {
  const std::vector<float> values = where(isnan(scores), -INFINITY, scores).to_vector();
  const std::vector<std::uint8_t> marks = is_positive.to_vector<std::uint8_t>();
  std::vector<std::pair<float, bool>> samples(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) samples[i] = {-values[i], marks[i] != 0};
  std::ranges::sort(samples);
  Point point{};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    point.score = -samples[i].first;
    ++(samples[i].second ? point.true_positives : point.false_positives);
    if (i + 1 == samples.size() || samples[i + 1].first != samples[i].first)
      points.push_back(point);
  }
}

double Ranking::roc_auc() const {
  double area = 0;
  Point last{};
  for (const Point& point : points) {
    area += (point.false_positives - last.false_positives) *
            (point.true_positives + last.true_positives) / 2;
    last = point;
  }
  return area / (last.true_positives * last.false_positives);
}

double Ranking::average_precision() const {
  double total = 0;
  Point last{};
  for (const Point& point : points) {
    total += (point.true_positives - last.true_positives) * point.true_positives /
             (point.true_positives + point.false_positives);
    last = point;
  }
  return last.false_positives > 0 ? total / last.true_positives : NAN;
}

double mean_over_classes(const Tensor& scores, const Tensor& is_positive,
                         double (Ranking::*measure)() const) {
  double total = 0;
  double count = 0;
  for (int64_t column = 0; column < scores.size(1); ++column) {
    const double value =
        (Ranking(scores.select(1, column), is_positive.select(1, column)).*measure)();
    if (std::isnan(value)) continue;
    total += value;
    ++count;
  }
  return total / count;
}

std::vector<std::array<std::vector<std::string>, 2>> tag_sequences(
    const Tensor& logits, const Tensor& labels, const std::vector<std::string>& tags) {
  if (logits.dim() < 2 || logits.size(1) != std::ssize(tags) || is_floating(labels.dtype()) ||
      labels.numel() * logits.size(1) != logits.numel())
    fail<ShapeError>(
        "entities need logits [batch, {}, length] and a tag for each place; got {} and {} {}.",
        tags.size(), logits.shape(), labels.dtype(), labels.shape());
  const std::vector<int64_t> truth = labels.to_vector<int64_t>();
  const std::vector<int64_t> guesses = argmax(logits, 1).to_vector<int64_t>();
  std::vector<std::array<std::vector<std::string>, 2>> sequences(logits.size(0));
  for (std::size_t i = 0; i < truth.size(); ++i) {
    if (truth[i] == kIgnoreIndex) continue;
    auto& [actual, predicted] = sequences[i / (truth.size() / sequences.size())];
    actual.push_back(tags.at(truth[i]));
    predicted.push_back(tags.at(guesses[i]));
  }
  return sequences;
}

}  // namespace detail

namespace metrics {

// F1 is twice the hits over all the mentions, so it adds up as a mean does.
void MicroF1::update(const Tensor& outputs, const Batch& batch) {
  if (outputs.shape() != batch["labels"].shape())
    fail<ShapeError>("micro_f1 needs a 0 or a 1 for each logit; got {} and labels {}.",
                     outputs.shape(), batch["labels"].shape());
  const Tensor predicted = outputs > 0;
  const Tensor actual = batch["labels"] > 0.5;
  add(2 * sum(predicted & actual), sum(predicted) + sum(actual));
}

void EntityF1::update(const Tensor& outputs, const Batch& batch) {
  int64_t hits = 0;
  int64_t mentions = 0;
  for (const auto& [actual, predicted] : detail::tag_sequences(outputs, batch["labels"], tags_)) {
    const std::vector<data::TaggedSpan> truth = data::entities_in(actual);
    const std::vector<data::TaggedSpan> guesses = data::entities_in(predicted);
    mentions += std::ssize(truth) + std::ssize(guesses);
    for (const data::TaggedSpan& guess : guesses) hits += std::ranges::count(truth, guess);
  }
  add(scalar_tensor(2 * hits), mentions);
}

void Rankings::update(const Tensor& outputs, const Batch& batch) {
  const auto [scores, marks] = detail::class_scores(outputs, batch["labels"]);
  predicted.push_back(scores.clone());
  actual.push_back(marks);
}

double RocAuc::compute() const {
  return actual.empty()
             ? NAN
             : detail::mean_over_classes(cat(predicted), cat(actual), &detail::Ranking::roc_auc);
}

double AveragePrecision::compute() const {
  return actual.empty() ? NAN
                        : detail::mean_over_classes(cat(predicted), cat(actual),
                                                    &detail::Ranking::average_precision);
}

}  // namespace metrics
}  // namespace stretto
