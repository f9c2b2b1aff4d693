// How timm names an EfficientNet's weights.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models::detail {

// From each of the model's names to timm's. Empty unless `efficientnet` built it.
std::map<std::string, std::string> timm_efficientnet_names(const nn::Module& model);

// A file's weights, timm's or a run's, under the model's names. A head of another size is left out.
// It changes nothing unless the model is an EfficientNet.
void adapt_efficientnet_weights(const nn::Module& model, NamedTensors& file,
                                const std::string& source);

}  // namespace stretto::models::detail
