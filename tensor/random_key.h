#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// Identifies one tensor of random numbers, so that they can be generated again and not stored.
struct RandomKey {
  std::uint64_t key;
  int64_t first_sample;
  bool per_sample;

  Tensor uniform(const Shape& shape, Device device) const;
};

// Takes the next key from this thread's random state.
RandomKey next_random_key(bool per_sample);

}  // namespace stretto::detail
