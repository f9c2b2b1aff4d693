// Averaging without waiting, by push-sum. Each copy of the model has a weight. A rank sends its
// copy with half of its weight, and blends in what has arrived. No rank ever waits for another, so
// none can deadlock, and the weighted mean of all the copies is never disturbed.
#pragma once

#include "stretto/trainer/state.h"
#include "trainer/parallel/ranks.h"

namespace stretto::detail {

class Gossip {
 public:
  explicit Gossip(const State& state);

  void receive_copies();
  void send_copy();
  // Every rank calls this last, and gets the mean.
  void finish();

 private:
  struct Neighbour {
    int rank;
    Pending has_last_message = [] { return true; };
  };
  void blend(const Message& message);

  parallel::World world_;
  nn::Module model_;
  std::vector<Neighbour> neighbours_;
  std::size_t sends_ = 0;
  double weight_ = 1;
};

}  // namespace stretto::detail
