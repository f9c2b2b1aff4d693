#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// All that is needed to make one set of random numbers again, so that they need not be stored.
struct Draws {
  std::uint64_t key;
  int64_t first_sample;
  bool per_sample;

  Tensor uniform(const Shape& shape, Device device) const;
};

// Takes the next key from this thread's random state.
Draws next_draws(bool per_sample);

}  // namespace stretto::detail
