// Methods that do less of the training.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `LayerFreezing`.
struct LayerFreezingOptions {
  double freeze_start = 0.5;  ///< The share of the run before any layer stops.
  double freeze_level = 1;    ///< The share of the layers that have stopped by its end.
};
void fields(LayerFreezingOptions& o, Fields& list);

/// The settings of `ScaleSchedule`.
struct ScaleScheduleOptions {
  double ratio = 1;
};
void fields(ScaleScheduleOptions& o, Fields& list);

namespace functional {

/// Stops the first layers from training, their running statistics included, as many as are due at
/// this fraction of the run. Returns their number.
int64_t freeze_layers(const nn::Module& model, double fraction,
                      const LayerFreezingOptions& options = {});
/// A schedule whose times are multiplied by `ratio`. Scale the clock's `max_duration` alike.
optim::Scheduler scale_schedule(optim::Scheduler scheduler, double ratio);

}  // namespace functional

namespace algorithms {

/// Freezes more layers at the end of each epoch.
class LayerFreezing final : public Algorithm {
 public:
  explicit LayerFreezing(const LayerFreezingOptions& options = {});
  void on(Event event, State& state) override;
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

 private:
  LayerFreezingOptions options_;
  double fraction_ = 0;  // when it last did
};

/// Multiplies the Trainer's `scale_schedule_ratio`.
class ScaleSchedule final : public Algorithm {
 public:
  explicit ScaleSchedule(const ScaleScheduleOptions& options = {});
  void on(Event event, State& state) override;

 private:
  ScaleScheduleOptions options_;
};

}  // namespace algorithms
}  // namespace stretto
