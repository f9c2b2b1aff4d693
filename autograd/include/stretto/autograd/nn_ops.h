// The ops that layers are made of: PyTorch's torch.nn.functional. Images are [N, C, H, W], in any
// memory format; results are channels-last. Optional tensors are left undefined.
#pragma once

#include <optional>

#include "stretto/tensor/tensor.h"

namespace stretto {

Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// The approximation with tanh.
Tensor gelu_tanh(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor softplus(const Tensor& x);
/// One of the above by name.
Tensor activate(const Tensor& x, Activation activation);

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);
/// The cross-entropy of each row of [N, C] logits with its label, in one pass, as f32 or f64.
Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, int64_t ignore_index = -100,
                          double label_smoothing = 0);

/// Zeroes each value with probability `p` and scales up the rest. Draws are made per sample.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  ///< This row gets no gradient.
  bool sparse = false;                 ///< Whether the gradient is rows and indices.
};

/// The rows of `weight` that i32 or i64 `indices` name, as a last dimension after theirs.
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

/// activation(x weight^T + bias)
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

template <class Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
};

/// x is [N, C, L] and weight [out, C / groups, taps].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions<int64_t>& options = {});
/// weight is [out, C / groups, height, width].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions<Size2d>& options = {});

template <class Size>
struct PoolOptions {
  std::optional<Size> stride;  ///< The kernel's size by default.
  Size padding = 0;
};

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options = {});
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options = {});
/// Padding counts as zeros in the average.
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options = {});
Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options = {});
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);

struct BatchNormArguments {
  Tensor running_mean;  ///< Read in evaluation, and moved towards the batch's in training.
  Tensor running_var;
  Tensor weight;
  Tensor bias;
  bool training = true;
  double momentum = 0.1;
  double eps = 1e-5;
  Tensor residual;  ///< Added before the activation, in the same pass.
  Activation activation = Activation::none;
};

/// Normalises each channel of [N, C, ...]: activation(norm(input) * weight + bias + residual).
Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments = {});

/// Normalises over the last dimensions, whose sizes must be `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

}  // namespace stretto
