// Batch normalisation of a [rows][channels] matrix, with a residual sum and an activation fused in.
// Per-channel arrays have the compute type of x: f32, or f64.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

// The mean and the biased variance of each channel.
void channel_moments(const Context& context, Source x, int64_t rows, int64_t channels, Target mean,
                     Target variance);

// y = activation((x - mean) / sqrt(variance + eps) * weight + bias + residual)
struct BatchNorm {
  int64_t rows;
  int64_t channels;
  Source x;
  Source mean;
  Source variance;
  Source weight;    // optional
  Source bias;      // optional
  Source residual;  // optional; the gradient needs it only if there is an activation
  double eps;
  Activation activation;
  // Optional, for ReLU. The forward pass sets a bit for each value that ReLU lets through, and the
  // backward pass reads those bits instead of the residual. On a GPU the forward pass's arrays must
  // be vectorizable, and not f64.
  std::uint8_t* relu_mask = nullptr;
};

// The bytes of `relu_mask` for one row.
constexpr int64_t relu_mask_bytes(int64_t channels) { return 2 * divide_up(channels, 16); }

struct BatchNormGradients {
  Source dy;
  bool through_moments;  // whether the mean and variance were x's own
  Target dx;             // each result is optional, and this one may be dy
  Target dweight;
  Target dbias;
  Target dresidual;
};

void batch_norm_forward(const Context& context, const BatchNorm& norm, Target y);
void batch_norm_backward(const Context& context, const BatchNorm& norm,
                         const BatchNormGradients& gradients);

}  // namespace stretto::kernels
