#pragma once

namespace stretto::optim::detail {

// Lookahead's buffer. It wraps the step, so every process keeps this one whole.
constexpr const char* kSlowWeights = "slow_weights";

}  // namespace stretto::optim::detail
