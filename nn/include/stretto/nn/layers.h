// Layers with parameters. Names, shapes and initial distributions are PyTorch's.
#pragma once

#include "stretto/autograd/nn_ops.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// The base of the layers that have a weight and, optionally, a bias.
class WeightedLayer : public Layer {
 public:
  Parameter weight;
  Parameter bias;

  void members(Members& list) override;
  /// Both uniform within 1 / sqrt(fan-in).
  void reset_parameters() override;

 protected:
  /// Makes the weight, and a bias as long as its first dimension.
  void create(const char* layer, const Shape& shape, bool has_bias);
};

/// The settings of `Linear`.
struct LinearOptions {
  bool bias = true;
  /// If given, the weight starts normal with this deviation and the bias at zero, as in
  /// transformers.
  std::optional<double> stddev;
};

/// x weight^T + bias
class Linear final : public WeightedLayer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor forward(const Tensor& x) override { return linear(x, weight, bias); }
  void reset_parameters() override;
  std::string describe() const override;

 private:
  std::optional<double> stddev_;
};

/// The settings of `Conv1d`, `Conv2d` and `Conv3d`.
template <class Size>
struct ConvLayerOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Convolution of [N, C, L].
class Conv1d final : public WeightedLayer {
 public:
  ConvOptions<int64_t> options;

  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
         const ConvLayerOptions<int64_t>& settings = {});
  Tensor forward(const Tensor& x) override { return conv1d(x, weight, bias, options); }
  std::string describe() const override;
};

/// Convolution of [N, C, H, W].
class Conv2d final : public WeightedLayer {
 public:
  ConvOptions<Size2d> options;

  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
         const ConvLayerOptions<Size2d>& settings = {});
  Tensor forward(const Tensor& x) override { return conv2d(x, weight, bias, options); }
  std::string describe() const override;
};

/// Convolution of [N, C, D, H, W].
class Conv3d final : public WeightedLayer {
 public:
  ConvOptions<Size3d> options;

  Conv3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size,
         const ConvLayerOptions<Size3d>& settings = {});
  Tensor forward(const Tensor& x) override { return conv3d(x, weight, bias, options); }
};

/// The transposed convolution of [N, C, L].
class ConvTranspose1d final : public WeightedLayer {
 public:
  ConvTranspose1dOptions options;

  ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  const ConvTranspose1dOptions& settings = {}, bool has_bias = true);
  Tensor forward(const Tensor& x) override { return conv_transpose1d(x, weight, bias, options); }
};

/// A leaky ReLU whose slope trains: one, or one for each channel.
class PReLU final : public WeightedLayer {
 public:
  explicit PReLU(int64_t num_parameters = 1, double init = 0.25);
  Tensor forward(const Tensor& x) override { return prelu(x, weight); }
  void reset_parameters() override;

 private:
  double first_slope_;
};

/// The transposed convolution, which upsamples by its stride.
class ConvTranspose2d final : public WeightedLayer {
 public:
  ConvTransposeOptions options;

  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTransposeOptions& settings = {}, bool has_bias = true);
  Tensor forward(const Tensor& x) override { return conv_transpose2d(x, weight, bias, options); }
  std::string describe() const override;
};

/// The settings of `Embedding`.
struct EmbeddingLayerOptions {
  std::optional<int64_t> padding_idx;  ///< This row starts as zeros, and never trains.
  bool sparse = false;                 ///< Whether the gradient is rows, for a sparse optimizer.
  double stddev = 1;                   ///< Of the initial values.
};

/// A table with a trained row for each id.
class Embedding final : public WeightedLayer {
 public:
  EmbeddingLayerOptions options;
  bool widens = false;  ///< Whether the rows of a 16-bit table come out as f32.

  Embedding(int64_t num_embeddings, int64_t embedding_dim,
            const EmbeddingLayerOptions& settings = {});
  Tensor forward(const Tensor& x) override;
  void reset_parameters() override;
  std::string describe() const override;
};

/// The settings of `BatchNorm`.
struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  int64_t ghost_batch_size = 0;  ///< As `batch_norm` takes it.
  bool frozen = false;           ///< Whether training uses the running statistics, unchanged.
};

/// Batch normalisation of [N, C, ...], for any number of further dimensions.
class BatchNorm final : public WeightedLayer {
 public:
  BatchNormOptions options;
  Tensor running_mean;
  Tensor running_var;

  explicit BatchNorm(int64_t num_features, const BatchNormOptions& settings = {});
  Tensor forward(const Tensor& x) override { return fused_forward(x, {}, Activation::none); }
  /// activation(norm(x) + residual), in one pass.
  Tensor fused_forward(const Tensor& x, const Tensor& residual, Activation activation) const;
  void members(Members& list) override;
  void reset_parameters() override;
  std::string describe() const override;
};

using BatchNorm1d = BatchNorm;  ///< PyTorch's name.
using BatchNorm2d = BatchNorm;  ///< Likewise.
using BatchNorm3d = BatchNorm;  ///< Likewise.

/// The settings of `GroupNorm`.
struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// Normalisation of each sample's groups of channels.
class GroupNorm final : public WeightedLayer {
 public:
  int64_t num_groups;
  double eps;

  GroupNorm(int64_t groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor forward(const Tensor& x) override { return group_norm(x, num_groups, weight, bias, eps); }
  void reset_parameters() override;
};

/// The settings of `InstanceNorm`.
struct InstanceNormOptions {
  double eps = 1e-5;
  bool affine = false;
};

/// Normalisation of each channel of each sample, in evaluation too.
class InstanceNorm final : public WeightedLayer {
 public:
  double eps;

  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});
  Tensor forward(const Tensor& x) override { return instance_norm(x, weight, bias, eps); }
  void reset_parameters() override;
};

using InstanceNorm1d = InstanceNorm;  ///< PyTorch's name.
using InstanceNorm2d = InstanceNorm;  ///< Likewise.
using InstanceNorm3d = InstanceNorm;  ///< Likewise.

/// The settings of `LayerNorm`.
struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// Normalisation over the last dimensions.
class LayerNorm final : public WeightedLayer {
 public:
  Shape normalized_shape;
  double eps;

  explicit LayerNorm(const Dims& shape, const LayerNormOptions& options = {});
  Tensor forward(const Tensor& x) override {
    return layer_norm(x, normalized_shape, weight, bias, eps);
  }
  void reset_parameters() override;
  std::string describe() const override;
};

/// The settings of `RMSNorm`.
struct RMSNormOptions {
  double eps = 1e-6;
  bool elementwise_affine = true;
  bool zero_centered = false;  ///< Whether it scales by 1 + weight, as Gemma does.
};

/// Division by the root of the mean square over the last dimensions.
class RMSNorm final : public WeightedLayer {
 public:
  Shape normalized_shape;
  RMSNormOptions options;

  explicit RMSNorm(const Dims& shape, const RMSNormOptions& settings = {});
  Tensor forward(const Tensor& x) override;
  void reset_parameters() override;
  std::string describe() const override;
};

}  // namespace stretto::nn
