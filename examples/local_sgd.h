// A TrainingStrategy of your own: local SGD (Stich 2019). Each rank steps on its own part of every
// batch, and the ranks communicate weights only to average them every few batches. To use it:
//
//   Trainer trainer({..., .parallel = {parallel::World::launched()}, .strategy = LocalSgd(8)});
#pragma once

#include <stretto/stretto.h>

namespace example {

using namespace stretto;

class LocalSgd final : public TrainingStrategy {
 public:
  explicit LocalSgd(int64_t period) : period_(period) {
    if (period < 1) throw ValueError("LocalSgd: the period must be at least 1.");
  }

  // A new run starts from rank 0's weights, and a resumed one from each rank's own.
  void start(State& state) override {
    if (state.timestamp.batch == 0) TrainingStrategy::start(state);
  }

  // The loss was divided by the whole batch's count, of which this rank has only its part.
  void reduce_gradients(State& state) override {
    for (const optim::ParameterState* trained : state.optimizer.active_states())
      trained->parameter.grad_values().mul_(state.peers.size());
  }

  BatchCounts train_batch(State& state, const std::function<BatchCounts()>& local) override {
    const BatchCounts counts = local();
    if ((state.timestamp.batch + 1) % period_ == 0) average_weights(state);
    return counts;
  }

  void finish(State& state) override {
    if (state.pause_requested || state.timestamp.batch % period_ == 0) return;
    average_weights(state);
    state.evaluated_batch = -1;  // so that the average is scored
  }

  // Between averages the ranks' weights differ, so a checkpoint keeps them all. Plain SGD has no
  // state of its own; with momentum, you would gather the optimizer's buffers in the same way.
  NamedTensors gather_state(const State& state) override {
    const std::vector<NamedTensors> all = state.peers.all_gather(state.model.module.state_dict());
    NamedTensors gathered;
    for (int rank = 0; rank < state.peers.size(); ++rank) {
      for (const auto& [name, values] : all[rank]) gathered[key(rank, name)] = values;
    }
    return gathered;
  }

  // A rank that the checkpoint doesn't know keeps the weights that were loaded, which are rank 0's.
  void restore_state(State& state, const NamedTensors& checkpoint) override {
    for (const auto& [name, values] : state.model.module.state_dict()) {
      const auto saved = checkpoint.find(key(state.peers.rank(), name));
      if (saved != checkpoint.end()) values.copy_(saved->second.to(values.device()));
    }
  }

 private:
  static std::string key(int rank, const std::string& name) {
    return "strategy/rank" + std::to_string(rank) + "/" + name;
  }

  static void average_weights(const State& state) {
    for (const auto& [name, values] : state.model.module.state_dict()) {
      if (is_floating(values.dtype())) state.peers.all_reduce(values.div_(state.peers.size()));
    }
  }

  int64_t period_;
};

}  // namespace example
