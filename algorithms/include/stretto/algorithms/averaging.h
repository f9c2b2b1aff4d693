// Averages of the weights over time.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `EMA`.
struct EmaOptions {
  Time half_life = 1000_ba;
  std::optional<double> smoothing;      ///< The share of the average that an update keeps, instead.
  std::optional<Time> update_interval;  ///< By default one of the half life's unit.
  Time ema_start;
};
void fields(EmaOptions& o, Fields& list);

/// The settings of `SWA`.
struct SwaOptions {
  Time swa_start = 0.7_dur;
  Time swa_end = 0.97_dur;
  Time update_interval = 1_ep;
  bool schedule_swa_lr = false;  ///< Whether the rate moves to `swa_lr` meanwhile.
  std::optional<double> swa_lr;  ///< By default it stays where it was at the start.
  int64_t anneal_steps = 10;     ///< Updates of the average that the move takes.
  bool cosine_annealing = false;
  int64_t batch_norm_batches = 100;  ///< From which the average's running statistics are computed.
};
void fields(SwaOptions& o, Fields& list);

namespace functional {

/// average = smoothing * average + (1 - smoothing) * the model's state, buffers included. An empty
/// average starts as a copy. A smoothing of n / (n + 1) gives SWA's plain mean.
void compute_ema(const nn::Module& model, NamedTensors& average, double smoothing = 0.99);

}  // namespace functional

namespace algorithms {

/// Evaluates with a moving average, which is also the run's model.safetensors. The model itself
/// keeps the weights that train; the average is `State::averaged_weights`.
class EMA final : public Algorithm {
 public:
  explicit EMA(const EmaOptions& options = {});
  void on(Event event, State& state) override;
  NamedTensors state_dict() const override { return average_; }
  void load_state_dict(const NamedTensors& state) override { average_ = state; }

 private:
  EmaOptions options_;
  NamedTensors average_;
  Timestamp checked_;
};

/// Takes the mean of the weights late in the run, and then trains on from it.
class SWA final : public Algorithm {
 public:
  explicit SWA(const SwaOptions& options = {});
  void on(Event event, State& state) override;
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

 private:
  SwaOptions options_;
  NamedTensors average_;
  int64_t count_ = 0;
  int64_t last_batch_ = -1;  // so that an epoch's last weights count once
  bool is_done_ = false;
  std::vector<double> first_rates_;  // of each group; none before the start
  Timestamp checked_;

  void anneal(State& state);
  void finish(State& state);
};

}  // namespace algorithms
}  // namespace stretto
