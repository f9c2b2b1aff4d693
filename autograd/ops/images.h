// What convolution and pooling share.
#pragma once

#include <algorithm>

#include "autograd/ops/common.h"
#include "kernels/window.h"

namespace stretto::detail {

constexpr MemoryFormat kChannelsLast = MemoryFormat::channels_last;

// An undefined tensor passes through.
inline Tensor channels_last(const Tensor& x) {
  return x.defined() ? conformed(x, x.dtype(), kChannelsLast) : x;
}

// `sides` is 1 for sequences, 2 for images and 3 for volumes.
inline void require_batch(const char* op, const Tensor& x, int64_t sides) {
  require_floating(op, x);
  if (x.dim() != sides + 2) {
    fail<ShapeError>(
        "{}: the input must be {}; got shape {}. Reshape it, or unsqueeze(0) a single sample.", op,
        sides == 3   ? "[batch, channels, depth, height, width]"
        : sides == 2 ? "[batch, channels, height, width]"
                     : "[batch, channels, length]",
        x.shape());
  }
}

inline kernels::Window checked_window(const char* op, const kernels::Window& w) {
  constexpr int64_t kLargest = int64_t{1} << 30;  // keeps every product of two within 64 bits
  if (std::min({w.taps, w.stride, w.dilation}) < 1 || w.padding < 0 ||
      std::max({w.taps, w.stride, w.dilation, w.padding}) > kLargest) {
    fail<ValueError>(
        "{}: the kernel's size, stride and dilation must be from 1 to 2^30, and padding from 0; "
        "got {}, {}, {} and {}.",
        op, w.taps, w.stride, w.dilation, w.padding);
  }
  if (w.in == 0 || w.span() > w.in + 2 * w.padding) {
    fail<ShapeError>(
        "{}: a window of {} doesn't fit a side of {} with padding {}. Use a larger input or more "
        "padding.",
        op, w.span(), w.in, w.padding);
  }
  return w;
}

}  // namespace stretto::detail
