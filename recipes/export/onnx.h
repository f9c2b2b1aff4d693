#pragma once

#include "recipes/run.h"

namespace stretto::recipe {

// The model, with its classes in the metadata, and a table's preprocessing in the graph.
void write_onnx(const FinishedRun& finished, const Run& run, const std::string& path);

}  // namespace stretto::recipe
