#include <numeric>

#include "base/format.h"
#include "nn/models/vision/conv_blocks.h"
#include "stretto/kernels/array.h"
#include "stretto/nn/vision.h"
#include "tensor/tracing.h"

namespace stretto::models {
namespace {

nn::Module two_convs(int64_t in, int64_t out, UNetNorm norm) {
  nn::Sequential block;
  for (const int64_t inputs : {in, out}) {
    block.layers.emplace_back(
        nn::Conv2d(inputs, out, 3, {.padding = 1, .bias = norm == UNetNorm::none}));
    if (norm == UNetNorm::batch) block.layers.emplace_back(nn::BatchNorm(out));
    if (norm == UNetNorm::instance)
      block.layers.emplace_back(nn::InstanceNorm(out, {.affine = true}));
    if (norm == UNetNorm::group) block.layers.emplace_back(nn::GroupNorm(std::gcd(out, 8), out));
    block.layers.emplace_back(nn::ReLU());
  }
  return block;
}

// One level, around all those below it.
struct Level final : nn::Layer {
  nn::Module encoder, below, decoder;

  Tensor forward(const Tensor& x) override {
    const Tensor features = encoder(x);
    return decoder(cat({features, below(features)}, 1));
  }
  void members(nn::Members& list) override {
    list.child("encoder", encoder);
    list.child("below", below);
    list.child("decoder", decoder);
  }
};

nn::Module levels_from(int64_t in, int64_t width, int64_t levels, UNetNorm norm) {
  if (levels == 1) return two_convs(in, width, norm);
  Level level;
  level.encoder = two_convs(in, width, norm);
  level.below = nn::Sequential{nn::MaxPool2d(2), levels_from(width, 2 * width, levels - 1, norm),
                               nn::ConvTranspose2d(2 * width, width, 2, {.stride = 2})};
  level.decoder = two_convs(2 * width, width, norm);
  return level;
}

Tensor padded_to_multiple(const Tensor& x, int64_t multiple) {
  STRETTO_TRACE(padded_to_multiple(x, multiple), "pad_to_multiple", {x}, {multiple});
  const int64_t rows = kernels::round_up(x.size(-2), multiple) - x.size(-2);
  const int64_t columns = kernels::round_up(x.size(-1), multiple) - x.size(-1);
  return rows + columns == 0 ? x : pad(x, {0, columns, 0, rows});
}

// Pads the input until every level can halve it.
struct UNet final : nn::Layer {
  nn::Module body, head;
  int64_t multiple = 1;

  Tensor forward(const Tensor& x) override {
    const Tensor padded = padded_to_multiple(x, multiple);
    const Tensor logits = head(body(padded));
    return padded.is_same(x) ? logits : logits.narrow(2, 0, x.size(2)).narrow(3, 0, x.size(3));
  }
  void members(nn::Members& list) override {
    list.child("body", body);
    list.child("head", head);
  }
};

}  // namespace

nn::Module unet(const UNetOptions& options) {
  if (options.levels < 1 || options.levels > 10)
    fail<ValueError>("unet: levels must be from 1 to 10; got {}.", options.levels);
  UNet net;
  net.body = levels_from(options.in_channels, options.width, options.levels, options.norm);
  net.head = nn::Conv2d(options.width, options.num_classes, 1);
  net.multiple = int64_t{1} << (options.levels - 1);
  return detail::initialize_convs(net, options.seed, nn::init::Fan::in);
}

}  // namespace stretto::models
