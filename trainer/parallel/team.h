// The strategy and the checkpointer that a run's options select for this process.
#pragma once

#include <set>

#include "stretto/trainer/state.h"
#include "trainer/checkpoint/base_weights.h"
#include "trainer/parallel/ranks.h"

namespace stretto::detail {

class Team {
 public:
  // Checks the options, and sets `state.peers`.
  explicit Team(State& state);
  // Once the model is loaded: checks that the ranks agree, and starts the strategy.
  void start(State& state) const;

  parallel::World trainers;  // all but an evaluator
  Handle<TrainingStrategy> strategy = TrainingStrategy();
  std::optional<Handle<Checkpointer>> run_folder;
  BaseWeights base_weights;
  std::map<std::string, std::shared_ptr<void>> graphs;  // by phase, for `cuda_graph`

  // What the first batches have shown.
  std::set<std::string> checked_phases;
  std::optional<bool> loss_is_a_mean;
  int loss_probes = 0;
};

// Null if the run saves nothing.
inline Checkpointer* checkpointer_of(const State& state) {
  const auto& chosen = state.checkpointer ? state.checkpointer : state.team->run_folder;
  return chosen ? &**chosen : nullptr;
}

inline data::Shard own_shard(const State& state) {
  return {state.peers.rank(), state.peers.size()};
}

// Running statistics and the like: a state dict without the parameters.
NamedTensors buffers_of(const nn::Module& module);
// Gives the peers rank 0's, so that its checkpoint holds all that any of them has.
void broadcast_buffers(const State& state);
void broadcast_weights(const State& state, const parallel::World& world);

}  // namespace stretto::detail
