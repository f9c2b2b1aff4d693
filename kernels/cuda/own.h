// Our own kernels for GEMM, convolution and attention. They run when cuBLASLt or cuDNN can't.
#pragma once

#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda::own {

void gemm(const Context& context, const Gemm& problem);
// Only the bias and the activation, on a GEMM's result that is in `out` already.
void gemm_epilogue(const Context& context, const Gemm& problem);

// These three leave the bias out, and never accumulate.
void conv_forward(const Context& context, const ConvShape& shape, Source x, Source weight,
                  Target y);
void conv_input_gradient(const Context& context, const ConvShape& shape, Source dy, Source weight,
                         Target dx);
void conv_weight_gradient(const Context& context, const ConvShape& shape, Source dy, Source x,
                          Target dweight);

void attention_forward(const Context& context, const Attention& attention, Target out);

}  // namespace stretto::kernels::cuda::own
