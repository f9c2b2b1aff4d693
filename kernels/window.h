// The geometry that convolution and pooling share. Images are [batch][height][width][channels].
#pragma once

#include "stretto/kernels/array.h"

namespace stretto::kernels {

// A window that slides along one side of an image.
struct Window {
  int64_t in;  // the side's length
  int64_t taps;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  constexpr int64_t span() const { return (taps - 1) * dilation + 1; }
  constexpr int64_t out() const { return (in + 2 * padding - span()) / stride + 1; }
  // Where a tap of an output falls in the input. It is padding unless `contains` it.
  constexpr int64_t position(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
  constexpr bool contains(int64_t position) const { return position >= 0 && position < in; }
};

// Counts through the pixels of a batch of images without dividing at each step.
struct PixelCursor {
  int64_t height;
  int64_t width;
  int64_t image;
  int64_t row;
  int64_t column;

  PixelCursor(int64_t rows, int64_t columns, int64_t pixel)
      : height(rows),
        width(columns),
        image(pixel / columns / rows),
        row(pixel / columns % rows),
        column(pixel % columns) {}

  void advance() {
    if (++column < width) return;
    column = 0;
    if (++row < height) return;
    row = 0;
    ++image;
  }
};

// Calls `visit(tap, pixel)` for each tap of one output's window that falls inside the input.
template <class Visit>
[[gnu::always_inline]] inline void for_each_tap(const Window& rows, const Window& columns,
                                                const PixelCursor& output, const Visit& visit) {
  for (int64_t r = 0; r < rows.taps; ++r) {
    const int64_t row = rows.position(output.row, r);
    if (!rows.contains(row)) continue;
    for (int64_t s = 0; s < columns.taps; ++s) {
      const int64_t column = columns.position(output.column, s);
      if (columns.contains(column))
        visit(r * columns.taps + s, (output.image * rows.in + row) * columns.in + column);
    }
  }
}

}  // namespace stretto::kernels
