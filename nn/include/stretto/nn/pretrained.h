// Weights in the folders that Hugging Face's libraries read and write.
#pragma once

#include "stretto/nn/surgery.h"

namespace stretto::models {

/// Loads what fits from a safetensors file, or a folder's model.safetensors or its shards, of any
/// floating type. A ResNet's names may be timm's, torchvision's or transformers'. Returns, and
/// reports to `scope().log`, which of the model's weights stay new (`missing`) and which of the
/// file's are unused (`unexpected`). A head of another size stays new. The registry replays any
/// surgery that a run recorded.
nn::UnmatchedKeys load_pretrained(const nn::Module& module, const std::string& folder,
                                  const nn::SurgeryRegistry& surgeries = {});

/// How `from_pretrained` loads.
struct PretrainedOptions {
  std::uint64_t seed = 0;   ///< For the layers that the file lacks.
  bool memory_map = false;  ///< Whether weights stay in the file, as with `map_safetensors`.
  nn::SurgeryRegistry surgeries;
};

/// Builds a model with `make`, and loads it as `load_pretrained` does. Weights that the file has
/// are neither initialised first nor held twice.
nn::Module from_pretrained(const std::function<nn::Module()>& make, const std::string& folder,
                           const PretrainedOptions& options = {});

/// Writes config.json and model.safetensors for transformers. The model must belong to a
/// `ModelFamily`, as a BERT or a GPT-2 does.
void save_pretrained(const nn::Module& module, const std::string& folder,
                     const std::vector<std::string>& class_names = {});

}  // namespace stretto::models
