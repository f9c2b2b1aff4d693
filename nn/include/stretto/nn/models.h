// Ready-made models. Each is a plain tree of the library's layers.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models {

/// The settings of `mlp`.
struct MlpOptions {
  int64_t in_features = 784;
  std::vector<int64_t> hidden = {128, 64};
  int64_t num_classes = 10;
  double dropout = 0;
  std::uint64_t seed = 0;
};

/// Flattens each sample, then applies Linear and ReLU for each hidden size.
nn::Module mlp(const MlpOptions& options = {});

/// The settings of `conv1d_net`.
struct Conv1dNetOptions {
  int64_t in_channels = 1;
  std::vector<int64_t> channels = {32, 64};
  int64_t num_classes = 1;  ///< Or the number of values to regress.
  double dropout = 0;
  std::uint64_t seed = 0;
};

/// For series [N, C, L]: a Conv1d and ReLU for each size, all but the first halving the length.
nn::Module conv1d_net(const Conv1dNetOptions& options = {});

/// Predicts a rating from [N, 2] ids, a user's and an item's: the mean, a bias for each, and the
/// product of their factors. Its tables are sparse. Id 0 stands for one never seen, and adds
/// nothing.
class MatrixFactorization final : public nn::Layer {
 public:
  nn::Module user_factors;
  nn::Module item_factors;
  nn::Module user_bias;
  nn::Module item_bias;
  Tensor mean;

  MatrixFactorization(int64_t users, int64_t items, int64_t factors, double mean_rating);
  Tensor forward(const Tensor& x) override;
  /// The sum of the squares of all that these ids look up.
  Tensor penalty(const Tensor& ids) const;
  void members(nn::Members& list) override;

 private:
  static std::pair<Tensor, Tensor> split_ids(const Tensor& ids);
};

/// The settings of `resnet9`.
struct ResNet9Options {
  int64_t in_channels = 3;
  int64_t width = 64;  ///< The first layer's channels; the last has four times as many.
  int64_t num_classes = 10;
  std::uint64_t seed = 0;
};

/// Eight convolutions with three max-pools and two residual blocks, for images from 8x8 up.
nn::Module resnet9(const ResNet9Options& options = {});

/// The sizes of `airbench`. The defaults are those of the net that reaches 94% on CIFAR-10.
struct AirbenchOptions {
  int64_t in_channels = 3;
  std::vector<int64_t> widths = {64, 256, 256};  ///< Each group's channels.
  std::vector<int64_t> depths = {2, 2, 2};       ///< Each group's convolutions.
  int64_t num_classes = 10;
  std::uint64_t seed = 0;
};

/// Keller Jordan's net for small images. Its 2x2 stem is meant for `algorithms::PatchWhitening`.
/// Each group halves the image, and its convolutions start by passing their input through.
nn::Module airbench(const AirbenchOptions& options = {});

/// The settings of `resnet_cifar`.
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
