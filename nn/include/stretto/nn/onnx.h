// Models as ONNX files. docs/export.md says what can be exported.
#pragma once

#include "stretto/nn/module.h"
#include "stretto/tensor/safetensors.h"

namespace stretto {

/// The settings of `export_onnx`.
struct OnnxOptions {
  std::string input_name = "inputs";  ///< For "inputs", unless those are token ids.
  std::string output_name = "logits";
  Metadata metadata;
};

/// Writes what the module computes in evaluation, by tracing it on inputs like `example`, which is
/// a batch. The batch's size stays free, and so do a series' length and an image's sides where the
/// model allows. With token ids and "lengths" in the example, the inputs are transformers':
/// input_ids, attention_mask and, if the model uses it, token_type_ids. Throws, naming the layer,
/// if a step can't be exported.
void export_onnx(const nn::Module& module, const NamedTensors& example, const std::string& path,
                 const OnnxOptions& options = {});

}  // namespace stretto
