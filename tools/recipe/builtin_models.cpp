#include "stretto/nn/models.h"
#include "tools/recipe/catalogue.h"

namespace stretto::recipe {
namespace {

Model make_mlp(const Setting& keys, const ModelContext& context) {
  std::vector<int64_t> hidden;
  for (const Setting& size : keys["hidden"].list()) hidden.push_back(size.integer(1));
  return classifier(models::mlp({context.input_shape.numel(), hidden, context.num_classes,
                                 keys["dropout"].real(), context.seed}));
}

int64_t image_channels(const ModelContext& context) {
  if (context.input_shape.size() != 3)
    fail<ShapeError>("a ResNet takes images [channels, height, width], but a sample is {}.",
                     context.input_shape);
  return context.input_shape[0];
}

Model make_resnet9(const Setting& keys, const ModelContext& context) {
  return classifier(models::resnet9(
      {image_channels(context), keys["width"].integer(1), context.num_classes, context.seed}));
}

ModelEntry cifar_resnet(int64_t depth) {
  return {{formatted("resnet{}", depth),
           formatted("the CIFAR ResNet of {} layers", depth),
           {{"width", "16", "channels in the first of the three stages"}}},
          [depth](const Setting& keys, const ModelContext& context) {
            return classifier(
                models::resnet_cifar({depth, image_channels(context), keys["width"].integer(1),
                                      context.num_classes, context.seed}));
          }};
}

}  // namespace

std::vector<ModelEntry> builtin_models() {
  return {
      {{"mlp",
        "linear layers with ReLU between them",
        {{"hidden", "[128, 64]", "the size of each hidden layer"},
         {"dropout", "0", "the share of hidden values to drop"}}},
       make_mlp},
      {{"resnet9",
        "a shallow, wide ResNet that trains in few epochs",
        {{"width", "64", "channels in the first layer; the last has four times as many"}}},
       make_resnet9},
      cifar_resnet(20),
      cifar_resnet(56),
  };
}

}  // namespace stretto::recipe
