// Ready-made classifiers. Each is a plain tree of the library's layers, initialised from its seed.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models {

struct MlpOptions {
  int64_t in_features = 784;
  std::vector<int64_t> hidden = {128, 64};
  int64_t num_classes = 10;
  double dropout = 0;
  std::uint64_t seed = 0;
};

/// Flattens each sample, then applies Linear and ReLU for each hidden size.
nn::Module mlp(const MlpOptions& options = {});

struct ResNet9Options {
  int64_t in_channels = 3;
  int64_t width = 64;  ///< The first layer's channels; the last has four times as many.
  int64_t num_classes = 10;
  std::uint64_t seed = 0;
};

/// Eight convolutions with three max-pools and two residual blocks, for images from 8x8 up.
nn::Module resnet9(const ResNet9Options& options = {});

struct ResNetCifarOptions {
  int64_t depth = 20;  ///< 6n + 2, such as 20 or 56.
  int64_t in_channels = 3;
  int64_t width = 16;  ///< The first stage's channels; the other two double them in turn.
  int64_t num_classes = 10;
  std::uint64_t seed = 0;
};

/// The CIFAR ResNet of He et al. (2016), with a 1x1 convolution where a shortcut changes shape.
nn::Module resnet_cifar(const ResNetCifarOptions& options = {});

}  // namespace stretto::models
