// Index arithmetic for kernels that slide a window over channels-last images: pooling and direct
// convolution. Neighbouring threads take neighbouring channels of a pixel, so their loads coalesce.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

// The coordinates of an offset in [batch][height][width][channels].
struct Place {
  int64_t image;
  int64_t channel;
  int64_t column;
  int64_t row;

  __device__ Place(int64_t offset, int64_t height, int64_t width, int64_t channels)
      : image(offset),
        channel(take(image, channels)),
        column(take(image, width)),
        row(take(image, height)) {}
};

// Calls `visit(tap, input pixel)` for each tap of an output's window that falls inside the input.
template <class Visit>
__device__ void for_each_input(const Window& rows, const Window& columns, const Place& output,
                               Visit visit) {
  for (int64_t r = 0; r < rows.taps; ++r) {
    const int64_t row = rows.position(output.row, r);
    for (int64_t s = 0; s < columns.taps && rows.contains(row); ++s) {
      const int64_t column = columns.position(output.column, s);
      if (columns.contains(column))
        visit(r * columns.taps + s, (output.image * rows.in + row) * columns.in + column);
    }
  }
}

// The output whose window has this tap at an input position, or -1.
__device__ inline int64_t output_at(const Window& window, int64_t outputs, int64_t position,
                                    int64_t tap) {
  int64_t output = position + window.padding - tap * window.dilation;
  return output >= 0 && take(output, window.stride) == 0 && output < outputs ? output : -1;
}

// Calls `visit(tap, output pixel)` for each window that holds an input. Gradients gather in this
// way, so that no two threads add to one place.
template <class Visit>
__device__ void for_each_output(const Window& rows, const Window& columns, int64_t height,
                                int64_t width, const Place& input, Visit visit) {
  for (int64_t r = 0; r < rows.taps; ++r) {
    const int64_t row = output_at(rows, height, input.row, r);
    for (int64_t s = 0; s < columns.taps && row >= 0; ++s) {
      const int64_t column = output_at(columns, width, input.column, s);
      if (column >= 0) visit(r * columns.taps + s, (input.image * height + row) * width + column);
    }
  }
}

}  // namespace stretto::kernels::cuda
