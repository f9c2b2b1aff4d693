// The 16-bit copies that a GPU's tensor cores multiply.
//
// A copy stays with its original until that is written to or freed. So a weight is cast once a step
// however many microbatches there are, a frozen one only once, and an input that several layers
// share only once.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// The values of `x` in that type, off the tape.
Tensor narrowed(const Tensor& x, DType dtype);
// For a kernel that has written both.
void remember_narrowed(const Tensor& x, const Tensor& copy);

}  // namespace stretto::detail
