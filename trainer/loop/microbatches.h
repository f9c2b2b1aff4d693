// What training, evaluation and prediction share: parts of a batch, and their scores.
#pragma once

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "trainer/loop/steps.h"

namespace stretto::detail {

// How many samples to compute at once, fixed or found by backing off.
class MicrobatchSize {
 public:
  MicrobatchSize(const State& state, int64_t& found)
      : setting_(state.microbatch_size), found_(found) {}

  int64_t of(int64_t samples) const {
    return limited(samples, setting_ == kAutoMicrobatch ? found_ : setting_);
  }

  // After `tried` samples ran out of memory: halves the size, or throws if that can't help.
  void back_off(int64_t tried, const OutOfMemoryError& error) const {
    if (setting_ != kAutoMicrobatch)
      fail<OutOfMemoryError>("{} Or set microbatch_size, to a number or to auto.", error.what());
    if (tried <= 1)
      fail<OutOfMemoryError>("even one sample at a time is too much: {}", error.what());
    found_ = tried / 2;
  }

 private:
  int64_t setting_;
  int64_t& found_;
};

// Shows some of the batch's samples as `state.batch`. Each microbatch starts from the same random
// state, and its samples keep their places, so the draws don't depend on the split.
class Microbatch {
 public:
  Microbatch(State& state, int64_t first, int64_t count, int64_t samples)
      : batch_(state.batch, count == samples
                                ? state.batch
                                : state.batch_rules.slice(state.batch, first, first + count)),
        draws_(scope().random, scope().random) {
    scope().random.first_sample += first;
  }

 private:
  Override<Batch> batch_;
  Override<RandomState> draws_;
};

inline Targets targets_of(const Batch& batch) {
  Targets targets = batch.contains("labels") ? Targets(batch["labels"]) : Targets();
  if (batch.contains("partner_labels")) {
    targets.partner_labels = batch["partner_labels"];
    targets.partner_weight = batch["partner_weight"];
  }
  return targets;
}

template <class Forward>
Tensor run_forward(const State& state, const Forward& forward) {
  const Override precision(scope().precision, state.precision);
  return forward(state.model.module, state.batch);
}

inline Tensor summed_loss(const State& state) {
  const Override precision(scope().precision, state.precision);
  const Tensor loss = state.model.loss(state.outputs, state.loss_targets, state.batch);
  if (loss.numel() != 1)
    fail<ShapeError>("the model's loss must be one number, the sum of its terms; got shape {}.",
                     loss.shape());
  return loss.dim() == 0 ? loss : loss.reshape({});
}

inline std::pair<Tensor, Batch> scored(const State& state) {
  return state.model.scored ? state.model.scored(state.outputs, state.batch)
                            : std::pair(state.outputs, state.batch);
}

// Totals the loss and the model's metrics over some microbatches.
class Scores {
 public:
  explicit Scores(const Model& model) : model_(model) {
    for (const Handle<Metric>& metric : model.metrics) metric->reset();
  }

  void add(const Tensor& loss, const State& state) {
    const auto guard = no_grad();
    loss_ = loss_ + loss;
    if (model_.metrics.empty()) return;
    const auto [outputs, batch] = scored(state);
    for (const Handle<Metric>& metric : model_.metrics) metric->update(outputs, batch);
  }

  void merge(const parallel::World& peers) {
    if (peers.size() == 1) return;
    peers.all_reduce(loss_ = loss_.to(Device::cpu()));
    for (const Handle<Metric>& metric : model_.metrics) metric->merge(peers);
  }

  const Tensor& loss() const { return loss_; }

  Scalars named(const std::string& prefix, int64_t loss_divisor = 1) const {
    const double loss = loss_.item() / static_cast<double>(loss_divisor);
    Scalars scores{{prefix + "/loss", loss}};
    for (const auto& [name, of_loss] : model_.loss_metrics)
      scores[prefix + "/" + name] = of_loss(loss);
    for (const Handle<Metric>& metric : model_.metrics)
      scores[prefix + "/" + metric->name()] = metric->compute();
    return scores;
  }

 private:
  const Model& model_;
  Tensor loss_ = zeros({}, DType::f64);
};

}  // namespace stretto::detail
