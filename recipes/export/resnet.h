#pragma once

#include "recipes/run.h"
#include "stretto/recipe/export.h"

namespace stretto::recipe {

// That of its pretrained weights, as far as they can still be found.
ExportFormat usual_resnet_format(const FinishedRun& run);
// The weights, a config.json with the classes, and the preprocessing.
void write_resnet(const Run& run, const std::string& folder, ExportFormat format);

}  // namespace stretto::recipe
