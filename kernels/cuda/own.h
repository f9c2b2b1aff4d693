// Our own kernels for GEMM and convolution. They run when cuBLASLt or cuDNN can't.
#pragma once

#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda::own {

void gemm(const Context& context, const Gemm& problem);
// Only the bias and the activation, on a GEMM's result that is in `out` already.
void gemm_epilogue(const Context& context, const Gemm& problem);
// For a few rows times a weight in any format.
bool suits_gemv(const Gemm& p);
void gemv(const Context& context, const Gemm& p);

// These three leave the bias out, and never accumulate.
void conv_forward(const Context& context, const ConvShape& shape, Source x, Source weight,
                  Target y);
void conv_input_gradient(const Context& context, const ConvShape& shape, Source dy, Source weight,
                         Target dx);
void conv_weight_gradient(const Context& context, const ConvShape& shape, Source dy, Source x,
                          Target dweight);

}  // namespace stretto::kernels::cuda::own
