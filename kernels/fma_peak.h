#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

// Runs `rounds` rounds of independent multiply-adds in registers on each thread, and returns the
// number of floating-point operations. Divided by the time taken, that is the peak FLOP/s.
double spin_multiply_adds(const Context& context, int64_t rounds);

}  // namespace stretto::kernels
