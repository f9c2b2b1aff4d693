// How training, evaluation and prediction cut a batch into microbatches.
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
// state, and its samples keep their places, so random numbers don't depend on the split.
class Microbatch {
 public:
  Microbatch(State& state, int64_t first, int64_t count, int64_t samples)
      : batch_(state.batch, count == samples
                                ? state.batch
                                : state.batch_rules.slice(state.batch, first, first + count)),
        random_(scope().random, scope().random) {
    scope().random.first_sample += first;
  }

 private:
  Override<Batch> batch_;
  Override<RandomState> random_;
};

inline Targets targets_of(const Batch& batch) {
  Targets targets = batch.contains("labels") ? Targets(batch["labels"]) : Targets();
  if (batch.contains("partner_labels")) {
    targets.partner_labels = batch["partner_labels"];
    targets.partner_weight = batch["partner_weight"];
  }
  return targets;
}

}  // namespace stretto::detail
