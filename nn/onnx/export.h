// `export_onnx` in parts, for a caller that adds nodes before the model or after it.
#pragma once

#include <functional>

#include "nn/onnx/graph.h"
#include "stretto/nn/onnx.h"

namespace stretto::detail {

struct OnnxModel {
  OnnxGraph graph;
  OnnxValue result;
  OnnxSignature output;
};

// Makes the model's "inputs" from other inputs of the graph. It gets the sizes that they must have.
using OnnxPreprocessing =
    std::function<OnnxValue(OnnxGraph& graph, const std::vector<std::string>& sizes)>;

OnnxModel to_onnx(const nn::Module& module, const NamedTensors& example, const OnnxOptions& options,
                  const OnnxPreprocessing& preprocess = {});

}  // namespace stretto::detail
