// The models of small images that a recipe can name.
#include "recipes/entries/entries.h"
#include "stretto/nn/models.h"

namespace stretto::recipe {
namespace {

struct ResNet9Keys : models::ResNet9Options {};
struct AirbenchKeys : models::AirbenchOptions {};
struct ResNetCifarKeys : models::ResNetCifarOptions {};

void fields(ResNet9Keys& o, Fields& list) {
  list.add("width", o.width, "channels in the first layer; the last has four times as many")
      .at_least(1);
}

void fields(AirbenchKeys& o, Fields& list) {
  list.add("widths", o.widths, "each group's channels").at_least(1);
  list.add("depths", o.depths, "each group's convolutions").at_least(1);
}

void fields(ResNetCifarKeys& o, Fields& list) {
  list.add("width", o.width, "channels in the first of the three stages").at_least(1);
}

}  // namespace

void add_small_models(Catalogue& c) {
  c.add_model<ResNet9Keys>("resnet9", "a shallow, wide ResNet that trains in few epochs", {},
                           image_classifier(models::resnet9));
  c.add_model<AirbenchKeys>(
      "airbench", "a net for small images that trains in very few epochs, with patch_whitening", {},
      image_classifier(models::airbench));
  for (const int64_t depth : {20, 56}) {
    c.add_model(formatted("resnet{}", depth), formatted("the CIFAR ResNet of {} layers", depth), {},
                image_classifier(models::resnet_cifar), ResNetCifarKeys{{.depth = depth}});
  }
}

}  // namespace stretto::recipe
