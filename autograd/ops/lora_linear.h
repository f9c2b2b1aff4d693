// A linear layer with a low-rank adapter, as one op.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

struct Adapter {
  Tensor input;  // the layer's own, or that after dropout
  Tensor down;   // [rank, in]
  Tensor up;     // [out, rank]
  double scale;
};

// linear(x, weight, bias) + scale * linear(linear(input, down), up)
Tensor lora_linear(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Adapter& adapter);

}  // namespace stretto::detail
