#pragma once

#include "stretto/kernels/array.h"

namespace stretto::kernels {

// Contiguous memory seen as [outer][size][inner], for work along the middle dimension.
struct Axis {
  int64_t outer;
  int64_t size;
  int64_t inner;

  // There are outer * inner lines along the axis, and the elements of each are `inner` apart.
  constexpr int64_t line_start(int64_t line) const {
    return line / inner * size * inner + line % inner;
  }
};

}  // namespace stretto::kernels
