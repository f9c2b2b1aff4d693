// The native convolution algorithms, for f32 weights. conv.cpp chooses among them.
#pragma once

#include "kernels/conv.h"

namespace stretto::kernels {

// Calls `body(T{})` with the type that stores an image: float or BFloat16.
template <class Body>
[[gnu::always_inline]] inline void with_image_type(DType dtype, const Body& body) {
  if (dtype == DType::f32) body(float{});
  else body(BFloat16{});
}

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
