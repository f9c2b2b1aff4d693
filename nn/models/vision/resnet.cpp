#include "base/format.h"
#include "nn/models/vision/conv_blocks.h"
#include "stretto/nn/vision.h"

namespace stretto::models {
namespace {

using detail::conv_norm;
using detail::conv_norm_relu;

std::vector<int64_t> blocks_in_stages(int64_t depth) {
  switch (depth) {
    case 18: return {2, 2, 2, 2};
    case 34:
    case 50: return {3, 4, 6, 3};
    case 101: return {3, 4, 23, 3};
    case 152: return {3, 8, 36, 3};
    default: fail<ValueError>("resnet: depth must be 18, 34, 50, 101 or 152; got {}.", depth);
  }
}

// A bottleneck if `out` is wider than `width`. `first` is its first 3x3 convolution.
nn::Module block(int64_t in, int64_t width, int64_t out, const detail::ConvNorm& first) {
  const nn::Sequential body =
      out == width
          ? nn::Sequential{conv_norm_relu(in, width, first),
                           conv_norm(width, out, {.dilation = first.dilation})}
          : nn::Sequential{conv_norm_relu(in, width, {1}), conv_norm_relu(width, width, first),
                           conv_norm(width, out, {1})};
  const nn::Module skip =
      in == out && first.stride == 1 ? nn::Module() : conv_norm(in, out, {1, first.stride});
  return nn::Residual(body, {.skip = skip, .activation = nn::ReLU()});
}

}  // namespace

ResNet::ResNet(const ResNetOptions& options) {
  if (options.output_stride != 8 && options.output_stride != 16 && options.output_stride != 32)
    fail<ValueError>("resnet: output_stride must be 8, 16 or 32; got {}.", options.output_stride);
  nn::Sequential first = conv_norm_relu(options.in_channels, options.width, {7, 2});
  first.layers.emplace_back(nn::MaxPool2d(3, {.stride = 2, .padding = 1}));
  stem = first;
  int64_t in = options.width;
  int64_t dilation = 1;
  for (const int64_t count : blocks_in_stages(options.depth)) {
    const int64_t growth = int64_t{1} << stages.size();
    const int64_t width = options.width * growth;
    const int64_t out = channels.emplace_back(options.depth < 50 ? width : 4 * width);
    const bool dilates = 4 * growth > options.output_stride;
    nn::Sequential stage{
        block(std::exchange(in, out), width, out, {3, growth == 1 || dilates ? 1 : 2, dilation})};
    if (dilates) dilation *= 2;
    while (std::ssize(stage.layers) < count)
      stage.layers.push_back(block(out, width, out, {3, 1, dilation}));
    stages.emplace_back(stage);
  }
  if (options.num_classes != 0) fc = nn::Linear(in, options.num_classes);
}

Tensor ResNet::forward(const Tensor& x) {
  Tensor y = stem(x);
  for (const nn::Module& stage : stages) y = stage(y);
  return fc.defined() ? fc(adaptive_avg_pool2d(y, 1).flatten(1)) : y;
}

void ResNet::members(nn::Members& list) {
  list.child("stem", stem);
  for (std::size_t i = 0; i < stages.size(); ++i)
    list.child(formatted("layer{}", i + 1), stages[i]);
  list.child("fc", fc);
}

nn::Module resnet(const ResNetOptions& options) {
  return detail::initialize_convs(ResNet(options), options.seed, nn::init::Fan::out);
}

}  // namespace stretto::models
