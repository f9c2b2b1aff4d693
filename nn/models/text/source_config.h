#pragma once

#include "stretto/nn/family.h"

namespace stretto::models::detail {

// A complete config, with each of the keys of the config.json that it came from, as that spells
// them. A key is left out only if it would now describe another model.
Setting with_source_keys(const ModelFamily& family, const Setting& config, const Setting& source);

// Throws, naming a key of the model's config, if the header of a run's weights shows that they are
// another size's. The model may be an uninitialised one.
void require_config_fits(const nn::Module& model, const std::string& weights_path);

// A family's `complete` that also reads other names for its keys. As in transformers, they win.
std::function<Setting(const Setting&)> with_aliases(
    Setting (*complete)(const Setting&), const std::map<std::string, std::string>& aliases);

}  // namespace stretto::models::detail
