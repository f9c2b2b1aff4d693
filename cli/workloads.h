// The models that `bench` times, each with one batch of random data and an optimizer.
#pragma once

#include "stretto/trainer/trainer.h"

namespace stretto::cli {

// These first steps fill caches and pools, so no result counts them.
constexpr int64_t kWarmupSteps = 2;

struct Workload {
  Model model;
  Batch batch;
  optim::Optimizer optimizer;

  // Moves images to the device, so that no step copies them. Token ids stay on the host.
  void preload(Device device);
};

// A size of 0 means the workload's own. Throws if it can't take that sequence length.
Workload make_workload(const std::string& name, int64_t batch_size, int64_t sequence_length);

// Trains on the same batch `steps` times, and returns each step's seconds. `options` gives the
// device, the precision and any callbacks; `prefetch` is the loader's.
std::vector<double> time_steps(const Workload& workload, int64_t steps, TrainerOptions options,
                               int64_t prefetch = 0);

double median_after_warmup(std::vector<double> seconds);

}  // namespace stretto::cli
