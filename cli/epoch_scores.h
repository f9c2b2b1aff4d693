#pragma once

#include "cli/output.h"
#include "recipes/run.h"

namespace stretto::cli {

// The training scores over the latest epoch, since one batch's say little.
class EpochScores final : public Callback {
 public:
  EpochScores(const recipe::Catalogue& catalogue, const Setting& settings,
              const recipe::Training& training);

  void on(Event event, State& state) override;
  // Each "train/NAME", and then "train_over", which says what they cover.
  Row fields(const State& state) const;

 private:
  std::vector<Handle<Metric>> whole_;  // second copies of those that are no mean over the batches
  Scalars sums_;
  int64_t samples_ = 0;
  int64_t batches_ = 0;
  int64_t samples_before_ = 0;
};

}  // namespace stretto::cli
