// Rotary embeddings as a config.json describes them. transformers 4 wrote `rope_theta` and
// `rope_scaling`, and transformers 5 writes `rope_parameters`. A complete config has the first two,
// which both versions read.
#pragma once

#include "stretto/base/fields.h"

namespace stretto::models {

// `config` with `rope_theta` and `rope_scaling` in place of `rope_parameters`.
Setting with_rope_keys(Setting config);

// Null for no scaling, or else a map with "rope_type" and all of that type's keys. Throws, naming
// it, for a type or a key that Stretto lacks.
Setting checked_rope_scaling(const Setting& scaling, int64_t max_position_embeddings);

// What `rotary_embedding` takes, from a scaling that has been checked.
std::vector<double> rope_frequencies(int64_t head_size, double theta, const Setting& scaling);

}  // namespace stretto::models
