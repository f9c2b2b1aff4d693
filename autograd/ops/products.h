// Matrix products off the tape, for the ops that are made of them.
#pragma once

#include "autograd/ops/common.h"

namespace stretto::detail {

struct Epilogue {
  Tensor bias;
  Activation activation = Activation::none;
  bool accumulate = false;
  Tensor activated;  // if given, it gets the activation, and the output stays without
};

// For two matrices, or two batches of them. `out` must be contiguous.
void multiply_into(const Tensor& out, const Tensor& a, const Tensor& b,
                   const Epilogue& epilogue = {});

}  // namespace stretto::detail
