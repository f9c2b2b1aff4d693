// Models of images, under the names and with the settings that their source library has.
#pragma once

#include "recipes/run.h"
#include "stretto/recipe/export.h"

namespace stretto::recipe {

// Whether it is a ResNet or an EfficientNet.
bool is_known_to_timm(const nn::Module& model);
// The weights, a config.json with the classes, and the preprocessing. The default format is that of
// its pretrained weights, as far as they can still be found.
void write_conv_net(const FinishedRun& finished, const Run& run, const std::string& folder,
                    std::optional<ExportFormat> format);
// transformers' preprocessor_config.json.
std::string preprocessor_json(const data::ImagePreprocessing& images);

}  // namespace stretto::recipe
