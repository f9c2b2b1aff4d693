// Surgery that drops parts of a model at random.
#pragma once

#include "stretto/algorithms/surgery.h"

namespace stretto {

/// The settings of `StochasticDepth`.
struct StochasticDepthOptions {
  bool per_sample = false;  ///< Whether each sample, and not the whole batch, skips a block.
  double drop_rate = 0.2;
  bool linear = true;  ///< Block i of n has i / n of the rate; otherwise all have all of it.
  Time drop_warmup;  ///< The algorithm raises the rate from 0 over this time. Not for `per_sample`.
};
void fields(StochasticDepthOptions& o, Fields& list);

/// The settings of `GyroDropout`.
struct GyroDropoutOptions {
  double p = 0.5;
  int64_t sigma = 256;  ///< Fixed masks.
  int64_t tau = 16;     ///< Of those, how many share a batch.
  /// In a hand-written loop, the batches of the whole run. Its layers then count their own calls.
  int64_t total_batches = 0;
};
void fields(GyroDropoutOptions& o, Fields& list);

namespace functional {

/// On each `nn::Residual`.
int64_t apply_stochastic_depth(const nn::Module& model, const StochasticDepthOptions& options = {},
                               const optim::Optimizer& optimizer = {});
/// On each `nn::Dropout`.
int64_t apply_gyro_dropout(const nn::Module& model, const GyroDropoutOptions& options = {},
                           const optim::Optimizer& optimizer = {});

}  // namespace functional

namespace algorithms {

/// Skips residual branches in training, and in evaluation scales each by how often it was kept.
class StochasticDepth final : public SurgeryAlgorithm {
 public:
  explicit StochasticDepth(const StochasticDepthOptions& options = {});
  void on(Event event, State& state) override;

 private:
  Time warmup_;
};

/// Dropout from a few fixed masks, each of which trains for a while.
struct GyroDropout final : SurgeryAlgorithm {
  explicit GyroDropout(const GyroDropoutOptions& options = {});
  void on(Event event, State& state) override;
};

}  // namespace algorithms
}  // namespace stretto
