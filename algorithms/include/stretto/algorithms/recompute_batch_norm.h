// Batch norm's running statistics lag behind weights that change quickly, as in a short run or at
// a high rate. Wu and Johnson (2021) call computing them again "precise BN".
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `RecomputeBatchNorm`.
struct RecomputeBatchNormOptions {
  int64_t samples = 2000;  ///< Of the training data, rounded up to whole batches.
};
void fields(RecomputeBatchNormOptions& o, Fields& list);

namespace functional {

/// Sets the running statistics to their mean over the loader's first batches, with dropout off.
/// Frozen norms, and those in evaluation mode, stay as they are. Returns how many it has set.
int64_t recompute_batch_norm(const nn::Module& model, const data::Loader& loader,
                             const RecomputeBatchNormOptions& options = {});

}  // namespace functional

namespace algorithms {

/// Does that before each evaluation of a run, and at its end. With `EMA`, it is the average's
/// statistics that are set.
class RecomputeBatchNorm final : public Algorithm {
 public:
  explicit RecomputeBatchNorm(const RecomputeBatchNormOptions& options = {});
  void on(Event event, State& state) override;
  int place() const override { return 100; }  // after any method that changes the weights

 private:
  RecomputeBatchNormOptions options_;
  Timestamp checked_;
  int64_t last_batch_ = -1;
};

}  // namespace algorithms
}  // namespace stretto
