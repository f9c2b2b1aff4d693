// GEMM on tensors, without recording, for the ops that are built from it.
#pragma once

#include "autograd/ops/common.h"

namespace stretto::detail {

// What GEMM does to its result before storing it.
struct Epilogue {
  Tensor bias;
  Activation activation = Activation::none;
  bool accumulate = false;
  Tensor activated;  // if given, it gets the activated values and the output the raw ones
};

// out = a b, for two matrices, or two batches of them. `out` must be contiguous.
void gemm_into(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue = {});

}  // namespace stretto::detail
