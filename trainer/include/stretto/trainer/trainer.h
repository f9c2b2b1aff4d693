#pragma once

#include "stretto/tensor/scope.h"
#include "stretto/trainer/state.h"

namespace stretto {

/// The training loop. It keeps the back end, threads and allocator of the scope it was made in.
class Trainer {
 public:
  /// Checks the options, and sends `Event::init`.
  explicit Trainer(TrainerOptions options);

  /// Trains until `max_duration`, or until a callback asks to stop.
  void fit();
  /// Trains for this much longer.
  void fit(Time duration);
  /// Scores the model on the Trainer's evaluators, or on others.
  Scalars eval() { return eval(state_.eval); }
  Scalars eval(const Evaluators& evaluators);

  State& state() { return state_; }
  const State& state() const { return state_; }

 private:
  State state_;
  Scope scope_;
};

}  // namespace stretto
