// A model that surgery has changed must be changed alike before its weights can be loaded. So files
// of weights record each surgery's name and arguments, and a registry replays them.
#pragma once

#include "stretto/nn/module.h"
#include "stretto/tensor/safetensors.h"

namespace stretto::nn {

/// Changes a model as the arguments say, and adds itself to `model.layer().surgeries`.
using SurgeryReplay = std::function<void(const Module& model, const Surgery::Arguments& arguments)>;
/// By name. `algorithms::builtin_surgeries()` has the library's.
using SurgeryRegistry = std::map<std::string, SurgeryReplay>;

/// The metadata to save beside a model's weights. It is empty if there was no surgery.
Metadata surgery_metadata(const Module& model);
/// Does what the metadata records and the model hasn't had yet. Throws if the registry lacks it.
void replay_surgery(const Module& model, const Metadata& metadata, const SurgeryRegistry& registry);

}  // namespace stretto::nn
