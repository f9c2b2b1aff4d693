#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Throws, with what the run needs, if the limit has no room for gradients and optimizer state.
void check_memory_limit(const State& state);

}  // namespace stretto::detail
