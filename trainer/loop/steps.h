// The pieces that the training loop is made of.
#pragma once

#include <atomic>

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Calls the algorithms, the callbacks and the loggers in the event's order, then the checkpointer.
void dispatch(Event event, State& state);
// Hands the loggers and the checkpointer what has been logged since the last record.
void flush_log(State& state);

// From `before_dataloader` to the last phase's update. A rank is given one dummy sample when the
// batch has none left for it, and that sample counts for nothing.
BatchCounts load_and_train(State& state, const std::function<Batch()>& load, bool is_dummy);
inline BatchCounts load_and_train(State& state, data::Epoch& batches, bool is_dummy) {
  return load_and_train(state, [&] { return batches.next().value_or(Batch()); }, is_dummy);
}
void set_learning_rate(const State& state);
// Adds the training metrics and the rate to the next record.
void log_step(State& state);
// The whole of one call of `fit`.
void fit(State& state, std::atomic<bool>& cancelled);
// What comes before the loop.
void start_fit(State& state);

inline NamedTensors evaluated_weights(const State& state) {
  return state.averaged_weights.empty() ? state.model.module.state_dict() : state.averaged_weights;
}
inline NamedTensors copy_of_what_trains(const State& state) {
  NamedTensors weights = evaluated_weights(state);
  for (const Parameter& parameter : state.model.module.parameters()) {
    if (!parameter.requires_grad()) weights.erase(parameter.path());
  }
  for (auto& [name, values] : weights) values = values.clone();
  return weights;
}
// Puts back some of those, and asks for them to be scored again.
inline void restore_weights(State& state, const NamedTensors& weights) {
  state.model.module.load_state_dict(weights, false);
  for (const auto& [name, average] : state.averaged_weights) {
    if (weights.contains(name)) average.copy_(weights.at(name));
  }
  state.evaluated_batch = -1;
}
// Scores the model into `state.eval_metrics`.
void evaluate(State& state, const Evaluators& evaluators);
Tensor predict(State& state, const data::Loader& loader);

// All of `count`, unless a positive limit is lower.
inline int64_t limited(int64_t count, int64_t limit) {
  return limit > 0 && limit < count ? limit : count;
}

}  // namespace stretto::detail
