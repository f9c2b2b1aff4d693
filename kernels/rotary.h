// Rotary position embeddings.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

// Each row holds one token's heads side by side, and each head has 2 * `pairs` values. Value i of a
// head pairs with value i + `pairs`.
struct Rotary {
  int64_t rows;
  int64_t heads;
  int64_t pairs;
  const int64_t* positions;   // for each row
  const double* frequencies;  // for each pair, in radians; always in host memory
};

// Turns each pair by the angle position * frequency.
void rotate(const Context& context, const Rotary& rotary, Source x, Target y);

}  // namespace stretto::kernels
