#include <array>
#include <cmath>

#include "base/format.h"
#include "nn/models/vision/conv_blocks.h"
#include "stretto/nn/vision.h"

namespace stretto::models {
namespace {

using detail::conv_norm;

struct Scaling {
  double width, depth, dropout;
};

constexpr std::array<Scaling, 8> kVariants = {{{1, 1, 0.2},
                                               {1, 1.1, 0.2},
                                               {1.1, 1.2, 0.3},
                                               {1.2, 1.4, 0.3},
                                               {1.4, 1.8, 0.4},
                                               {1.6, 2.2, 0.4},
                                               {1.8, 2.6, 0.5},
                                               {2, 3.1, 0.5}}};

struct Stage {
  int64_t expansion, kernel, stride, channels, blocks;
};

constexpr std::array<Stage, 7> kStages = {{{1, 3, 1, 16, 1},
                                           {6, 3, 2, 24, 2},
                                           {6, 5, 2, 40, 2},
                                           {6, 3, 2, 80, 3},
                                           {6, 5, 1, 112, 3},
                                           {6, 5, 2, 192, 4},
                                           {6, 3, 1, 320, 1}}};

// The nearest multiple of 8 that loses no more than a tenth.
int64_t scaled_channels(int64_t channels, double multiplier) {
  const double exact = static_cast<double>(channels) * multiplier;
  const int64_t rounded = std::max<int64_t>(static_cast<int64_t>(exact + 4) / 8 * 8, 8);
  return static_cast<double>(rounded) < 0.9 * exact ? rounded + 8 : rounded;
}

struct SqueezeExcitation final : nn::Layer {
  nn::Module gate;

  SqueezeExcitation(int64_t channels, int64_t latent)
      : gate(nn::Sequential{nn::AdaptiveAvgPool2d(1), nn::Conv2d(channels, latent, 1), nn::SiLU(),
                            nn::Conv2d(latent, channels, 1), nn::Sigmoid()}) {}
  Tensor forward(const Tensor& x) override { return x * gate(x); }
  void members(nn::Members& list) override { list.child("gate", gate); }
};

nn::Module inverted_block(int64_t in, const Stage& s, const nn::BatchNormOptions& norm,
                          double drop_path) {
  const int64_t wide = in * s.expansion;
  nn::Sequential body{conv_norm(wide, wide, {s.kernel, s.stride, 1, wide, norm}, nn::SiLU()),
                      SqueezeExcitation(wide, in / 4),
                      conv_norm(wide, s.channels, {.kernel = 1, .norm = norm})};
  if (wide != in)
    body.layers.insert(body.layers.begin(),
                       conv_norm(in, wide, {.kernel = 1, .norm = norm}, nn::SiLU()));
  if (s.stride != 1 || in != s.channels) return body;
  if (drop_path > 0) body.layers.emplace_back(nn::DropPath(drop_path));
  return nn::Residual(body);
}

}  // namespace

nn::Module efficientnet(const EfficientNetOptions& options) {
  if (options.variant < 0 || options.variant >= std::ssize(kVariants))
    fail<ValueError>("efficientnet: the variant must be from 0 to 7; got {}.", options.variant);
  const Scaling& usual = kVariants.at(options.variant);
  const double width = options.width_multiplier.value_or(usual.width);
  const double depth = options.depth_multiplier.value_or(usual.depth);
  if (!(width > 0 && width <= 100 && depth > 0 && depth <= 100))
    fail<ValueError>(
        "efficientnet: the multipliers must be above 0 and at most 100; got {} and {}.", width,
        depth);
  const nn::BatchNormOptions norm =
      options.variant < 5 ? nn::BatchNormOptions() : nn::BatchNormOptions{1e-3, 0.01};

  std::vector<Stage> blocks;
  for (Stage stage : kStages) {
    stage.channels = scaled_channels(stage.channels, width);
    for (int64_t i = 0; static_cast<double>(i) < static_cast<double>(stage.blocks) * depth;
         ++i, stage.stride = 1)
      blocks.push_back(stage);
  }
  int64_t in = scaled_channels(32, width);
  nn::Sequential net{conv_norm(options.in_channels, in, {.stride = 2, .norm = norm}, nn::SiLU())};
  for (const Stage& block : blocks) {
    const double progress =
        static_cast<double>(net.layers.size() - 1) / static_cast<double>(blocks.size());
    net.layers.push_back(inverted_block(std::exchange(in, block.channels), block, norm,
                                        options.drop_path * progress));
  }
  net.layers.insert(
      net.layers.end(),
      {conv_norm(in, 4 * in, {.kernel = 1, .norm = norm}, nn::SiLU()), nn::AdaptiveAvgPool2d(1),
       nn::Flatten(), nn::Dropout(options.dropout.value_or(usual.dropout)),
       nn::Linear(4 * in, options.num_classes)});
  return detail::initialize_convs(net, options.seed, nn::init::Fan::out);
}

}  // namespace stretto::models
