#pragma once

#include "kernels/context.h"

namespace stretto::kernels {

// Does nothing but independent multiply-adds in registers, so many rounds on each thread. Returns
// the floating-point operations that it did. Timed, that is the most any kernel could reach.
double spin_multiply_adds(const Context& context, int64_t rounds);

}  // namespace stretto::kernels
