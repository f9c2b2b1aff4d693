// The native convolution algorithms, for f32 images. conv.cpp chooses among them.
#pragma once

#include "kernels/conv.h"

namespace stretto::kernels {

struct ConvMethod {
  void (*forward)(const Context&, const ConvShape&, const ConvForward&);
  void (*backward)(const Context&, const ConvShape&, const ConvBackward&);
};

// Any shape, by im2col and GEMM.
ConvMethod im2col_conv(const Context& context);
// 3x3 with stride 1, one group and padding up to 2, in a quarter of the multiplications.
ConvMethod winograd_conv(const Context& context);
// One filter for each channel.
ConvMethod depthwise_conv(const Context& context);

}  // namespace stretto::kernels
