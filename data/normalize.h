// The transform that `normalize` gives. A loader for a GPU sends bytes, a quarter of the size, and
// applies it there.
#pragma once

#include "stretto/data/transforms.h"

namespace stretto::detail {

struct Normalize {
  data::Normalization normalization;

  void operator()(Batch& batch, std::span<RandomStream> /*rng*/) const;
};

}  // namespace stretto::detail
