#include "base/format.h"
#include "nn/models/vision/conv_blocks.h"
#include "stretto/nn/models.h"

namespace stretto::models {
namespace {

nn::Module unit(int64_t in, int64_t out, bool pools) {
  nn::Sequential layers = detail::conv_norm(in, out, {.norm = {.momentum = 0.4}}, nn::GELU());
  layers.layers[1].as<nn::BatchNorm>()->weight.requires_grad_(false);
  if (pools) layers.layers.insert(layers.layers.begin() + 1, nn::MaxPool2d(2));
  return layers;
}

Tensor global_max(const Tensor& x) { return max_pool2d(x, {x.size(2), x.size(3)}).flatten(1); }

}  // namespace

nn::Module airbench(const AirbenchOptions& o) {
  if (o.widths.empty() || o.widths.size() != o.depths.size())
    fail<ValueError>("airbench: needs a width and a depth for each group; got {} and {}.",
                     o.widths.size(), o.depths.size());
  int64_t channels = 8 * o.in_channels;  // each of a patch's directions, with both signs
  nn::Sequential net{nn::Conv2d(o.in_channels, channels, 2, {.bias = false}), nn::GELU()};
  for (std::size_t group = 0; group < o.widths.size(); ++group) {
    for (int64_t i = 0; i < o.depths[group]; ++i) {
      net.layers.push_back(unit(channels, o.widths[group], i == 0));
      channels = o.widths[group];
    }
  }
  net.layers.emplace_back(nn::Lambda(global_max));
  net.layers.emplace_back(
      nn::Linear(channels, o.num_classes, {false, 1 / static_cast<double>(channels)}));

  nn::Module model = nn::initialize(net, o.seed);
  for (const auto& [path, part] : model.named_modules()) {
    if (const auto* conv = part.as<nn::Conv2d>(); conv != nullptr && path != "0")
      nn::init::dirac_(conv->weight.detach().slice(0, 0, conv->weight.size(1)));
  }
  return model;
}

}  // namespace stretto::models
