// Surgery on convolutional models.
#pragma once

#include "stretto/algorithms/surgery.h"

namespace stretto {

/// The settings of `BlurPool`.
struct BlurPoolOptions {
  bool replace_convs = true;  ///< Those with a stride, and at least `min_channels` inputs.
  bool replace_maxpools = true;
  bool blur_first =
      true;  ///< If false, the convolution runs at stride 1 and the blur takes its stride.
  int64_t min_channels = 16;
};
void fields(BlurPoolOptions& o, Fields& list);

/// The settings of `SqueezeExcite`.
struct SqueezeExciteOptions {
  double latent_channels = 64;  ///< Below 1, a share of the convolution's.
  int64_t min_channels = 128;
};
void fields(SqueezeExciteOptions& o, Fields& list);

/// The settings of `WeightStandardization`.
struct WeightStandardizationOptions {
  int64_t n_last_layers_ignore = 0;
};
void fields(WeightStandardizationOptions& o, Fields& list);

/// The settings of `GhostBatchNorm`.
struct GhostBatchNormOptions {
  int64_t ghost_batch_size = 32;
};
void fields(GhostBatchNormOptions& o, Fields& list);

namespace functional {

/// Each channel through [1 2 1] x [1 2 1] / 16, with a border of zeros.
Tensor blur_2d(const Tensor& x, Size2d stride = 1);

/// Puts a blur into strided convolutions and max-pools.
int64_t apply_blurpool(const nn::Module& model, const BlurPoolOptions& options = {},
                       const optim::Optimizer& optimizer = {});
/// Adds a squeeze-and-excite block after each wide convolution.
int64_t apply_squeeze_excite(const nn::Module& model, const SqueezeExciteOptions& options = {},
                             const optim::Optimizer& optimizer = {});
/// Makes convolutions standardise their filters.
int64_t apply_weight_standardization(const nn::Module& model,
                                     const WeightStandardizationOptions& options = {},
                                     const optim::Optimizer& optimizer = {});
/// Makes batch norms normalise chunks of the batch apart.
int64_t apply_ghost_batchnorm(const nn::Module& model, const GhostBatchNormOptions& options = {},
                              const optim::Optimizer& optimizer = {});
/// Lays convolution weights out channels-last. Only one that `set_data` has replaced can need it.
void apply_channels_last(const nn::Module& model);

}  // namespace functional

namespace algorithms {

/// Blurs before each downsampling.
struct BlurPool final : SurgeryAlgorithm {
  explicit BlurPool(const BlurPoolOptions& options = {});
};

/// Scales each wide convolution's channels by a small net of their means.
struct SqueezeExcite final : SurgeryAlgorithm {
  explicit SqueezeExcite(const SqueezeExciteOptions& options = {});
};

/// Gives each filter a mean of 0 and a variance of 1, in every forward pass.
struct WeightStandardization final : SurgeryAlgorithm {
  explicit WeightStandardization(const WeightStandardizationOptions& options = {});
};

/// Normalises small chunks of the batch apart.
struct GhostBatchNorm final : SurgeryAlgorithm {
  explicit GhostBatchNorm(const GhostBatchNormOptions& options = {});
};

/// Gives the batch's images the layout that the kernels use anyway.
struct ChannelsLast final : Algorithm {
  void on(Event event, State& state) override {
    if (event == Event::after_load) functional::apply_channels_last(state.model.module);
  }
};

}  // namespace algorithms
}  // namespace stretto
