// The parts of a WeightMap that both loading and exporting apply.
#pragma once

#include <algorithm>

#include "stretto/nn/family.h"

namespace stretto::models::detail {

inline bool ends_with_any(const std::string& name, const std::vector<std::string>& endings) {
  return std::ranges::any_of(endings, [&](const std::string& end) { return name.ends_with(end); });
}

// Throws if the model has had a surgery that `reader`, another program, can't follow.
void refuse_surgery(const nn::Module& module, const char* reader, bool allows_lora = false);

// Converts between the model's layout and the file's, in either direction.
inline void transpose_listed(NamedTensors& weights, const WeightMap& map) {
  for (auto& [name, values] : weights) {
    if (ends_with_any(name, map.transposed)) values = values.t();
  }
}

}  // namespace stretto::models::detail
