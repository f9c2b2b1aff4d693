// The pretrained model that a run needs, when its own files hold only what trained.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::recipe {

// `name` is a hub's name, a folder or a run. The digest is of the weights' files.
BaseModel identify_base(const std::string& name);
// The name under which a run's base loads, where `name` is what its recipe now calls it. Throws,
// naming the base, if that is gone or has other weights.
std::string locate_base(const BaseModel& base, const std::string& name, const std::string& run);
// The base that a file of weights or a checkpoint needs, if any.
std::optional<BaseModel> base_of_file(const std::string& path);
// Gives a model a run's surgery and weights. If they need a base, the model holds that already.
void load_trained(const nn::Module& module, const NamedTensors& weights, const Metadata& metadata,
                  const nn::SurgeryRegistry& surgeries, bool shares_memory);

}  // namespace stretto::recipe
