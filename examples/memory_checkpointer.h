// A Checkpointer of your own, which keeps the latest checkpoint in memory. One for a database or an
// object store has the same shape. Give the same one to each Trainer that should continue the run:
//
//   const Handle<MemoryCheckpointer> memory = MemoryCheckpointer();
//   Trainer trainer({..., .save_interval = 100_ba, .autoresume = true, .checkpointer = memory});
#pragma once

#include <stretto/stretto.h>

namespace example {

using namespace stretto;

class MemoryCheckpointer final : public Checkpointer {
 public:
  void save(const State& state) override { latest_ = checkpoint_to_bytes(state); }

  bool resume(State& state) override {
    const std::string bytes = state.parallel.world.all_gather(latest_)[0];  // only rank 0 has any
    if (!bytes.empty()) resume_from_bytes(state, bytes);
    return !bytes.empty();
  }

 private:
  std::string latest_;
};

}  // namespace example
