// The weights and the batch from which ResNet-20 is compared with PyTorch's.
#pragma once

#include <stretto/stretto.h>

namespace stretto::testing {

// Uniform draws are the same on every back end, bit for bit.
inline nn::Module parity_model() {
  const nn::Module model = models::resnet_cifar({.depth = 20, .seed = 1});
  manual_seed(2);
  for (const auto& [path, module] : model.named_modules()) {
    if (const auto* norm = module.as<nn::BatchNorm>()) {
      nn::init::uniform_(norm->weight, 0.5, 1.5);
      nn::init::uniform_(norm->bias, -0.5, 0.5);
    }
  }
  return model;
}

inline Batch parity_batch() {
  manual_seed(3);
  const Tensor inputs = rand({16, 3, 32, 32}) * 4 - 2;
  return {{"inputs", inputs}, {"labels", randint(0, 10, {16})}};
}

}  // namespace stretto::testing
