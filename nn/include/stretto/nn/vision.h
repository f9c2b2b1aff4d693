// Models for photographs and scans. They take images of any size.
#pragma once

#include <optional>

#include "stretto/nn/module.h"

namespace stretto::models {

/// The settings of `resnet`.
struct ResNetOptions {
  int64_t depth = 50;  ///< 18, 34, 50, 101 or 152.
  int64_t in_channels = 3;
  int64_t width = 64;          ///< The stem's channels.
  int64_t num_classes = 1000;  ///< 0 for no head.
  int64_t output_stride = 32;  ///< With 16 or 8, the last stages dilate instead of striding.
  std::uint64_t seed = 0;
};

/// The ImageNet ResNet of He et al. (2016), with each block's stride on its 3x3 convolution.
class ResNet final : public nn::Layer {
 public:
  nn::Module stem;
  std::vector<nn::Module> stages;
  std::vector<int64_t> channels;  ///< Of each stage's output.
  nn::Module fc;                  ///< Without it, the result is the last stage's output.

  explicit ResNet(const ResNetOptions& options = {});
  Tensor forward(const Tensor& x) override;
  void members(nn::Members& list) override;
};

/// A ResNet with its weights initialised from the seed.
nn::Module resnet(const ResNetOptions& options = {});

/// The settings of `efficientnet`.
struct EfficientNetOptions {
  int64_t variant = 0;  ///< 0 to 7, for B0 to B7.
  int64_t in_channels = 3;
  int64_t num_classes = 1000;
  std::optional<double> width_multiplier;  ///< These three are the variant's by default.
  std::optional<double> depth_multiplier;
  std::optional<double> dropout;
  double drop_path = 0.2;  ///< The rate that the blocks rise towards.
  std::uint64_t seed = 0;
};

/// The EfficientNet of Tan and Le (2019).
nn::Module efficientnet(const EfficientNetOptions& options = {});

/// What follows each of a UNet's convolutions. With none, they have biases.
enum class UNetNorm : std::uint8_t { none, batch, instance, group };

/// The settings of `unet`.
struct UNetOptions {
  int64_t in_channels = 1;
  int64_t num_classes = 2;
  int64_t width = 32;  ///< The first level's channels. Each further level doubles them.
  int64_t levels = 5;
  UNetNorm norm = UNetNorm::instance;
  std::uint64_t seed = 0;
};

/// The UNet of Ronneberger et al. (2015), padded so that it gives logits for every pixel.
nn::Module unet(const UNetOptions& options = {});

/// The settings of `deeplabv3`.
struct DeepLabOptions {
  ResNetOptions backbone = {.output_stride = 8};  ///< Its classes and seed are not used.
  int64_t num_classes = 21;
  bool plus = false;       ///< DeepLabv3+, whose decoder also sees the first stage.
  int64_t channels = 256;  ///< In the head.
  double dropout = 0.5;
  std::uint64_t seed = 0;
};

/// The DeepLabv3 of Chen et al. (2017). `load_pretrained` fills its backbone from a ResNet.
/// Training needs batches of at least two.
nn::Module deeplabv3(const DeepLabOptions& options = {});

}  // namespace stretto::models
