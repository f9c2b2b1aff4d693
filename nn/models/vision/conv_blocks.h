// What the convolutional models share.
#pragma once

#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"
#include "stretto/tensor/random.h"

namespace stretto::models::detail {

struct ConvNorm {
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  nn::BatchNormOptions norm;
};

// Padded so that only the stride changes the size.
inline nn::Sequential conv_norm(int64_t in, int64_t out, const ConvNorm& o = {},
                                const nn::Module& activation = {}) {
  nn::Sequential block{
      nn::Conv2d(in, out, o.kernel,
                 {o.stride, o.kernel / 2 * o.dilation, o.dilation, o.groups, false}),
      nn::BatchNorm(out, o.norm)};
  if (activation.defined()) block.layers.push_back(activation);
  return block;
}

inline nn::Sequential conv_norm_relu(int64_t in, int64_t out, const ConvNorm& o = {}) {
  return conv_norm(in, out, o, nn::ReLU());
}

// As `nn::initialize`, with He's normal distribution for the convolutions.
inline nn::Module initialize_convs(const nn::Module& model, std::uint64_t seed,
                                   nn::init::Fan mode) {
  for (const auto& [path, part] : nn::initialize(model, seed).named_modules()) {
    const Override random(scope().random,
                          {.seed = mix_key(seed, "convolutions"), .site = mix_key(0, path)});
    if (const auto* conv = part.as<nn::Conv2d>()) {
      nn::init::kaiming_normal_(conv->weight, {.mode = mode});
      if (conv->bias.defined()) nn::init::zeros_(conv->bias);
    }
  }
  return model;
}

}  // namespace stretto::models::detail
