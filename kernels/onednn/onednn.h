// f32 and bf16 convolution and GEMM through oneDNN 2.6 or 3.x. Each returns false, having
// changed nothing, if it doesn't take the case; the native kernel then runs.
#pragma once

#include "kernels/conv.h"
#include "kernels/gemm.h"

namespace stretto::kernels::onednn {

bool available();
// Throws, with the remedy, if this build lacks oneDNN.
void require();

// The type that both operands of a product must have. Results and biases are f32.
inline DType operand_type(const Context& context) {
  return context.arithmetic == Arithmetic::bf16 ? DType::bf16 : DType::f32;
}

// It leaves the activation to the caller.
bool gemm(const Context& context, const Gemm& problem);
bool conv_forward(const Context& context, const ConvShape& shape, const ConvForward& arrays);
bool conv_backward(const Context& context, const ConvShape& shape, const ConvBackward& arrays);

}  // namespace stretto::kernels::onednn
