#include <utility>

#include "base/format.h"
#include "nn/models/vision/conv_blocks.h"
#include "stretto/nn/models.h"

namespace stretto::models {
namespace {

using detail::conv_norm;
using detail::conv_norm_relu;

nn::Module basic_block(int64_t in, int64_t out) {
  const int64_t stride = in == out ? 1 : 2;
  const nn::Module projection = in == out ? nn::Module() : conv_norm(in, out, {1, stride});
  return nn::Residual(nn::Sequential{conv_norm_relu(in, out, {3, stride}), conv_norm(out, out)},
                      {.skip = projection, .activation = nn::ReLU()});
}

nn::Module with_head(std::vector<nn::Module> layers, int64_t channels, int64_t classes,
                     std::uint64_t seed) {
  layers.insert(layers.end(),
                {nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(channels, classes)});
  return nn::initialize(nn::Sequential(layers), seed);
}

}  // namespace

nn::Module resnet9(const ResNet9Options& options) {
  const int64_t w = options.width;
  const auto block = [](int64_t c) {
    return nn::Residual(nn::Sequential{conv_norm_relu(c, c), conv_norm_relu(c, c)});
  };
  return with_head({conv_norm_relu(options.in_channels, w), conv_norm_relu(w, 2 * w),
                    nn::MaxPool2d(2), block(2 * w), conv_norm_relu(2 * w, 4 * w), nn::MaxPool2d(2),
                    conv_norm_relu(4 * w, 4 * w), nn::MaxPool2d(2), block(4 * w)},
                   4 * w, options.num_classes, options.seed);
}

nn::Module resnet_cifar(const ResNetCifarOptions& options) {
  if (options.depth < 8 || options.depth % 6 != 2)
    fail<ValueError>("resnet_cifar: depth must be 6n + 2, such as 20 or 56; got {}.",
                     options.depth);
  int64_t channels = options.width;
  std::vector<nn::Module> layers{conv_norm_relu(options.in_channels, channels)};
  for (const int64_t stage : {options.width, 2 * options.width, 4 * options.width}) {
    for (int64_t i = 0; i < options.depth / 6; ++i)
      layers.push_back(basic_block(std::exchange(channels, stage), stage));
  }
  return with_head(layers, channels, options.num_classes, options.seed);
}

}  // namespace stretto::models
