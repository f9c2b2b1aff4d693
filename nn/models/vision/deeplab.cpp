#include "nn/models/vision/conv_blocks.h"
#include "stretto/nn/vision.h"

namespace stretto::models {
namespace {

using detail::conv_norm_relu;

Size2d size_of_images(const Tensor& x) { return {x.size(2), x.size(3)}; }

// Atrous spatial pyramid pooling: views at several distances, and one of the whole image.
struct Pyramid final : nn::Layer {
  std::vector<nn::Module> branches;

  Pyramid(int64_t in, int64_t out, int64_t rate) : branches{conv_norm_relu(in, out, {1})} {
    for (const int64_t dilation : {rate, 2 * rate, 3 * rate})
      branches.emplace_back(conv_norm_relu(in, out, {.dilation = dilation}));
    branches.emplace_back(nn::Sequential{nn::AdaptiveAvgPool2d(1), conv_norm_relu(in, out, {1})});
  }
  Tensor forward(const Tensor& x) override {
    std::vector<Tensor> views;
    for (const nn::Module& branch : branches)
      views.push_back(branch(x).expand({-1, -1, x.size(2), x.size(3)}));
    return cat(views, 1);
  }
  void members(nn::Members& list) override {
    for (std::size_t i = 0; i < branches.size(); ++i) list.child(std::to_string(i), branches[i]);
  }
};

struct DeepLab final : nn::Layer {
  nn::Module backbone, context, detail, head, classifier;

  Tensor forward(const Tensor& x) override {
    const ResNet& net = *backbone.as<ResNet>();
    const Tensor fine = net.stages[0](net.stem(x));
    Tensor y = context(net.stages[3](net.stages[2](net.stages[1](fine))));
    if (detail.defined()) y = cat({detail(fine), interpolate(y, size_of_images(fine))}, 1);
    return interpolate(classifier(head(y)), size_of_images(x));
  }
  void members(nn::Members& list) override {
    list.child("backbone", backbone);
    list.child("context", context);
    list.child("detail", detail);
    list.child("head", head);
    list.child("classifier", classifier);
  }
};

}  // namespace

nn::Module deeplabv3(const DeepLabOptions& options) {
  ResNetOptions headless = options.backbone;
  headless.num_classes = 0;
  const ResNet backbone(headless);
  const int64_t width = options.channels;
  const int64_t details = options.plus ? std::max<int64_t>(width * 3 / 16, 1) : 0;
  DeepLab net;
  net.backbone = backbone;
  net.context = nn::Sequential{Pyramid(backbone.channels[3], width, 96 / headless.output_stride),
                               conv_norm_relu(5 * width, width, {1}), nn::Dropout(options.dropout)};
  if (options.plus) net.detail = conv_norm_relu(backbone.channels[0], details, {1});
  net.head = conv_norm_relu(details + width, width);
  net.classifier = nn::Conv2d(width, options.num_classes, 1);
  return detail::initialize_convs(net, options.seed, nn::init::Fan::in);
}

}  // namespace stretto::models
