// Scores the model during `fit`, in the way that the run's `eval_mode` asks for.
#pragma once

#include "trainer/checkpoint/snapshots.h"
#include "trainer/loop/steps.h"
#include "trainer/parallel/evaluator_rank.h"

namespace stretto::detail {

class Measuring {
 public:
  explicit Measuring(State& state) : state_(state) {
    if (state.eval_mode == EvalMode::rank && is_first_rank()) link_.emplace(state);
  }

  // The same weights are never scored twice. A run's last are scored before it ends, in any mode.
  void measure(bool is_last) {
    if (state_.eval_mode == EvalMode::snapshots && !is_last) {
      if (is_first_rank()) snapshots_.take(state_);
      return;
    }
    if (state_.eval.empty() || state_.evaluated_batch == state_.timestamp.batch) return;
    if (state_.eval_mode != EvalMode::rank) {
      evaluate(state_, Evaluators(state_.eval));
      state_.evaluated_batch = state_.timestamp.batch;
    } else if (link_) {
      link_->collect(is_last);
      link_->offer();
    }
  }

  void poll() {
    if (link_) link_->poll();
  }

  void finish() {
    snapshots_.finish();
    if (link_) link_->close();
  }

 private:
  bool is_first_rank() const { return state_.parallel.world.rank() == 0; }

  State& state_;
  SnapshotWriter snapshots_;
  std::optional<EvaluatorLink> link_;
};

}  // namespace stretto::detail
