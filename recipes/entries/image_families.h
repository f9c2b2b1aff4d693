// The pretrained models of images other than ResNets: ViT, DINOv2, a user's family, and timm's
// EfficientNets. A run keeps such a model's config.json.
#pragma once

#include "recipes/entries/entries.h"

namespace stretto::recipe {

// False if the model is a ResNet, or has no config. Otherwise it fills in the recipe and the
// context.
bool prepare_image_family(Setting& recipe, ModelContext& context);
nn::Module make_image_family(const std::string& pretrained, const ModelContext& context);

}  // namespace stretto::recipe
