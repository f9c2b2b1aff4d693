// Finished runs in the forms that other programs load. This header needs the `stretto-recipes`
// library.
#pragma once

#include "stretto/base/quantization.h"
#include "stretto/recipe/catalogue.h"

namespace stretto::recipe {

/// What `export_run` writes.
enum class ExportFormat : std::uint8_t {
  transformers,  ///< A folder with the whole model, and any adapters merged into it.
  peft,          ///< A folder with only the adapters, for the same base model.
  gguf,          ///< One file for llama.cpp.
  timm,          ///< A folder with a ResNet or an EfficientNet.
  onnx,          ///< One file for ONNX Runtime and its kin.
};

/// The settings of `export_run`.
struct ExportOptions {
  /// By default GGUF or ONNX for a path with that ending, and otherwise transformers. For a ResNet
  /// or an EfficientNet it is timm, unless its pretrained weights were transformers'.
  std::optional<ExportFormat> format;
  Quantization quantize = Quantization::none;  ///< For GGUF, whose matrices are otherwise f16.
};

/// Writes the model of the run in `folder`, with its tokenizer and its source's settings. `path`
/// must be new, or an empty folder. What is written appears only when it is whole.
void export_run(const Catalogue& catalogue, const std::string& folder, const std::string& path,
                const ExportOptions& options = {});

}  // namespace stretto::recipe
