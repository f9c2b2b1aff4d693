#pragma once

#include <algorithm>

#include "stretto/kernels/array.h"

namespace stretto::kernels {

// Says which rows of a matrix belong to which sample.
struct Sequences {
  int64_t count;
  const int64_t* starts;  // count + 1 of them, in host memory

  int64_t rows() const { return starts[count]; }
  int64_t length(int64_t sample) const { return starts[sample + 1] - starts[sample]; }
  int64_t longest() const {
    int64_t most = 0;
    for (int64_t sample = 0; sample < count; ++sample) most = std::max(most, length(sample));
    return most;
  }
  int64_t sample_of(int64_t row) const {
    return std::upper_bound(starts, starts + count, row) - starts - 1;
  }
};

}  // namespace stretto::kernels
