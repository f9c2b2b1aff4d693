// Small training runs of each kind of model, to compare between devices.
#pragma once

#include "tests/cuda/gpu.h"

namespace stretto::testing {

// "resnet", "unet", "bert", "bert_pretraining", "gpt2", "chat", "llama", "lora", "int4 lora" or
// "ratings", with three batches to an epoch.
TrainerOptions small_run(const std::string& name, Device device);

struct Outcomes {
  Tensor losses;
  Scalars scores;
  NamedTensors weights;
};

Outcomes fit(TrainerOptions options);

}  // namespace stretto::testing
