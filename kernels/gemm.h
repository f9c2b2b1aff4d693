// Matrix products.
#pragma once

#include "kernels/context.h"

namespace stretto::kernels {

// A batch of matrices with any strides, so a transpose or a broadcast costs no copy.
struct Matrices {
  Source values;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;
};

// out = activation(a b + bias), or out += a b. All arrays have one floating type.
struct Gemm {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices a;   // rows x depth
  Matrices b;   // depth x columns
  Target out;   // contiguous
  Source bias;  // optional: one value for each column
  Activation activation = Activation::none;
  bool accumulate = false;
  Target activated;  // optional: it gets the activation, and `out` stays without
};

void gemm(const Context& context, const Gemm& problem);

}  // namespace stretto::kernels
