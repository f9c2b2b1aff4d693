// Each dense parameter's optimizer state lives on one rank, which updates it and broadcasts it.
// Parameters are never cut, so norms over one, as LAMB and Muon take them, need no exchange.
#pragma once

#include "trainer/checkpoint/checkpoint.h"

namespace stretto::detail {

class Shards {
 public:
  // Drops the state that belongs to other ranks.
  Shards(const optim::Optimizer& optimizer, const parallel::World& peers);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards() { optimizer_.share_out(); }

  // Every rank calls this. Rank 0 gets the others' buffers, for each of their parameters.
  OptimizerBuffers gather() const;

 private:
  void exchange() const;

  optim::Optimizer optimizer_;
  parallel::World peers_;
  std::vector<Parameter> parameters_;
  std::map<const void*, int> owners_;  // every rank updates a parameter that has none
};

}  // namespace stretto::detail
