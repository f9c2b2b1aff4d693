// Pooling, channels-last.
#pragma once

#include <algorithm>

#include "kernels/window.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

struct MaxPool {
  int64_t batch;
  int64_t channels;
  Window rows;
  Window columns;

  // The type that records which tap held each maximum: a byte, if that is enough.
  DType argmax_type() const { return rows.taps * columns.taps <= 256 ? DType::u8 : DType::i64; }
};

// The first of equal values wins, and NaN beats any number. `argmax` is optional.
void max_pool_forward(const Context& context, const MaxPool& pool, Source x, Target y,
                      Target argmax);
void max_pool_backward(const Context& context, const MaxPool& pool, Source dy, Source argmax,
                       Target dx);

// One side of an average: a sliding window whose padding counts as zeros or, if `adaptive_outputs`
// is set, that many windows which together cover the side.
struct AverageWindow {
  Window window;
  int64_t adaptive_outputs = 0;

  constexpr int64_t out() const { return adaptive_outputs > 0 ? adaptive_outputs : window.out(); }
  constexpr int64_t begin(int64_t output) const {
    return adaptive_outputs > 0 ? output * window.in / adaptive_outputs
                                : window.position(output, 0);
  }
  constexpr int64_t end(int64_t output) const {
    return adaptive_outputs > 0 ? divide_up((output + 1) * window.in, adaptive_outputs)
                                : begin(output) + window.taps;
  }
};

struct AveragePool {
  int64_t batch;
  int64_t channels;
  AverageWindow rows;
  AverageWindow columns;

  int64_t outputs() const { return rows.out() * columns.out(); }
  int64_t image_size() const { return rows.window.in * columns.window.in * channels; }
};

// The input pixels that one output pixel averages.
struct AverageBox {
  const AveragePool& pool;
  PixelCursor output;
  int64_t top = pool.rows.begin(output.row);
  int64_t bottom = pool.rows.end(output.row);
  int64_t left = pool.columns.begin(output.column);
  int64_t right = pool.columns.end(output.column);
  int64_t area = (bottom - top) * (right - left);

  AverageBox(const AveragePool& p, int64_t pixel)
      : pool(p), output(p.rows.out(), p.columns.out(), pixel) {}

  template <class Visit>
  [[gnu::always_inline]] void for_each_input(const Visit& visit) const {
    const int64_t height = pool.rows.window.in;
    const int64_t width = pool.columns.window.in;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(bottom, height); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(right, width); ++column) {
        visit((output.image * height + row) * width + column);
      }
    }
  }
};

void average_pool_forward(const Context& context, const AveragePool& pool, Source x, Target y);
void average_pool_backward(const Context& context, const AveragePool& pool, Source dy, Target dx);

}  // namespace stretto::kernels
