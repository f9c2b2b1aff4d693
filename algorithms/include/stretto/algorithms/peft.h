// LoRA adapters in the folders that Hugging Face's PEFT reads and writes.
#pragma once

#include "stretto/algorithms/lora.h"

namespace stretto::functional {

/// Writes adapter_config.json and adapter_model.safetensors: a model's adapters, and whatever else
/// is not frozen. `base_model` is the folder or the hub's name, with an optional "@revision", that
/// has the other weights.
void save_adapter(const nn::Module& model, const std::string& folder,
                  const std::string& base_model);

/// Applies LoRA to a pretrained model as such a folder describes it, and loads its weights. Throws,
/// changing nothing, if they don't fit or need an option that Stretto lacks, such as DoRA.
void load_adapter(const nn::Module& model, const std::string& folder);

}  // namespace stretto::functional
