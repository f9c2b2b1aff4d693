#pragma once

#include "stretto/nn/family.h"

namespace stretto::models::detail {

// A complete config, with each of the keys of the config.json that it came from, as that spells
// them. A key is left out only if it would now describe another model.
Setting with_source_keys(const ModelFamily& family, const Setting& config, const Setting& source);

}  // namespace stretto::models::detail
