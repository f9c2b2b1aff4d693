// The pieces that the training loop is made of.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Tells the algorithms, the callbacks and the loggers, in the order that the event asks for.
void send(Event event, State& state);
// Hands the loggers what has been logged since the last record.
void flush_log(State& state);

// Computes the gradient of `state.batch`, and updates the weights.
void train_batch(State& state);
// Scores the model into `state.eval_metrics`.
void evaluate(State& state, const Evaluators& evaluators);
Tensor predict(State& state, const data::Loader& loader);

// All of `count`, unless a positive limit is lower.
inline int64_t limited(int64_t count, int64_t limit) {
  return limit > 0 && limit < count ? limit : count;
}

}  // namespace stretto::detail
