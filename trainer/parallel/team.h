// This process's place in a run of several.
#pragma once

#include "trainer/parallel/gradient_sum.h"
#include "trainer/parallel/shards.h"

namespace stretto::detail {

enum class Role : std::uint8_t {
  in_step,      // runs the loop, alone or with its peers
  coordinator,  // runs the loop of an asynchronous run, and hands out its work
  worker,
  evaluator,
};

class Team {
 public:
  // Checks the options, and sets `state.peers`.
  explicit Team(State& state);
  // Once the model is loaded: gives every rank the first one's weights.
  void start(const State& state);

  Role role = Role::in_step;
  parallel::World trainers;                // all but an evaluator
  std::shared_ptr<GradientSum> gradients;  // null without peers
  std::optional<Shards> shards;
};

inline data::Shard own_shard(const State& state) {
  return {state.peers.rank(), state.peers.size()};
}

// Running statistics and the like: a state dict without the parameters.
NamedTensors buffers_of(const nn::Module& module);
// Gives the peers rank 0's, so that its checkpoint holds all that any of them has.
void share_buffers(const State& state);

}  // namespace stretto::detail
