// Convolution of any shape, by im2col and GEMM (Chellapilla, Puri and Simard, 2006).
//
// The im2col matrix has a row for each output pixel, holding the taps x channels input values under
// its window. Multiplying it by the weights gives the output. It would be `taps` times as large as
// the image, so it never exists whole: blocks of 96 pixels by 256 columns are copied into a buffer
// that stays in cache, and multiplied by the weights, which are packed once.
//
//   forward          y = im2col(x) W. Threads divide the output pixels.
//   input_gradient   The same loop over dy, once for each phase of the stride (see Phase).
//   weight_gradient  dW = dy^T im2col(x). Threads divide dW's columns and, if those are too few,
//                    the pixels too (split-K).
//
// Groups are handled one after another. Read convolve first, then Im2col::copy_block.
#include <numeric>

#include "build_config.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_im2col.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockPixels = 16 * kTileRows;
constexpr int64_t kBlockK = 256;
// Not a power of two, so that the rows of a block fall in different cache sets.
constexpr int64_t kBufferStride = kBlockK + 16;

// Which inputs each output reads along one side: output * stride + offset + tap * spacing.
struct TapMap {
  int64_t in;
  int64_t out;
  int64_t taps;
  int64_t stride;
  int64_t offset;
  int64_t spacing;

  bool is_identity() const { return taps == 1 && stride == 1 && offset == 0 && in == out; }
};

TapMap forward_map(const Window& w) {
  return {w.in, w.out(), w.taps, w.stride, -w.padding, w.dilation};
}

// One group's im2col matrix, with a row for each output pixel and taps x channels columns.
struct Im2col {
  Source images;
  int64_t pixel_stride;
  int64_t channels;
  TapMap rows;
  TapMap columns;

  int64_t k_size() const { return rows.taps * columns.taps * channels; }
  bool is_the_image() const { return rows.is_identity() && columns.is_identity(); }

  // Copies `k_size` columns from column `first` on, for `count` pixels from `pixel` on.
  void copy_block(int64_t pixel, int64_t count, int64_t first, int64_t k_size, float* to) const {
    // Adjacent taps of one row are one run in memory, unless the window crosses an edge.
    const int64_t taps_in_run = columns.spacing == 1 && channels == pixel_stride ? columns.taps : 1;
    const PixelCursor start(rows.out, columns.out, pixel);
    for (int64_t k = first; k < first + k_size;) {
      const int64_t tap = k / channels / taps_in_run * taps_in_run;
      const int64_t skipped = k - tap * channels;
      const int64_t length = std::min(taps_in_run * channels - skipped, first + k_size - k);
      with_image_type(images.dtype, [&]<class T>(T) {
        copy_run(images.as<T>(), start, count, tap, skipped, length, to + k - first);
      });
      k += length;
    }
  }

  template <class T>
  void copy_run(const T* values, PixelCursor at, int64_t count, int64_t tap, int64_t skipped,
                int64_t length, float* to) const {
    const int64_t row_offset = rows.offset + tap / columns.taps * rows.spacing;
    const int64_t column_offset = columns.offset + tap % columns.taps * columns.spacing;
    const int64_t step = columns.stride * channels;
    for (; count > 0; at.advance()) {
      const int64_t row = at.row * rows.stride + row_offset;
      const int64_t pixels = std::min(count, columns.out - at.column);  // of this row
      const int64_t column = at.column * columns.stride + column_offset;
      int64_t from = ((at.image * rows.in + row) * columns.in + column) * pixel_stride + skipped;
      // [begin, end) is the part of the run that is inside the image; the rest is padding.
      int64_t begin = -column * channels - skipped;
      int64_t end = row < 0 || row >= rows.in ? 0 : begin + columns.in * channels;
      for (int64_t i = 0; i < pixels; ++i, begin -= step, end -= step) {
        if (begin <= 0 && end >= length) {
          copy_row(values + from, to, length);
        } else {
          const int64_t first = std::max<int64_t>(begin, 0);
          std::fill_n(to, length, 0.0F);
          if (first < std::min(end, length))
            copy_row(values + (from + first), to + first, std::min(end, length) - first);
        }
        from += columns.stride * pixel_stride;
        to += kBufferStride;
      }
      at.column += pixels - 1;
      count -= pixels;
    }
  }

  // The same block as rows of GEMM's A. There is no copy if the matrix is the image itself.
  Lines block(int64_t pixel, int64_t count, int64_t first, int64_t k_size, float* buffer) const {
    if (is_the_image()) return Lines{images, pixel_stride, 1}.from(pixel, first);
    copy_block(pixel, count, first, k_size, buffer);
    return {{buffer, DType::f32}, kBufferStride, 1};
  }
};

// Multiplies the im2col matrix by the weights, a block of pixels at a time. `destination(pixel,
// buffer)` says where a block's sums go, and `finish(pixel, count, sums)` is called once they are
// complete.
template <class Destination, class Finish>
void convolve(const Context& context, const Im2col& im2col, int64_t batch, const Lines& filters,
              int64_t outputs, Destination destination, Finish finish) {
  const int64_t pixels = batch * im2col.rows.out * im2col.columns.out;
  const int64_t total_k = im2col.k_size();
  const Multiplier multiplier = multiplier_for(context, pixels, outputs, total_k);
  const PackedB weights(context, multiplier, filters, outputs, total_k);
  const int64_t work = kTileRows * (total_k + 1) * divide_up(outputs, kLanes);
  const int64_t tiles = divide_up(pixels, kTileRows);
  const int64_t packed_size = packed_a_size(multiplier, kBlockPixels, kBlockK);
  const int64_t buffer_size = packed_size + kBlockPixels * (kBufferStride + outputs);
  const Scratch<float> buffers(context, worker_count(context, tiles, work) * buffer_size);

  balanced_for(context, tiles, work, [&](Range range) {
    float* packed = &buffers[range.worker * buffer_size];
    float* buffer = packed + packed_size;
    const int64_t end = std::min(pixels, range.end * kTileRows);
    for (int64_t pixel = range.begin * kTileRows; pixel < end; pixel += kBlockPixels) {
      const int64_t count = std::min(kBlockPixels, end - pixel);
      BlockC sums = destination(pixel, buffer + kBlockPixels * kBufferStride);
      for (int64_t k = 0; k < total_k; k += kBlockK, sums.accumulate = true) {
        const int64_t k_size = std::min(kBlockK, total_k - k);
        const Lines block = im2col.block(pixel, count, k, k_size, buffer);
        gemm_block(pack_a(multiplier, block, count, k_size, packed), weights.from(k), sums, count,
                   outputs, k_size);
      }
      finish(pixel, count, sums);
    }
  });
}

Im2col im2col_of_input(const ConvShape& s, Source x, int64_t group) {
  return {x + group * s.group_inputs(), s.in_channels, s.group_inputs(), forward_map(s.rows),
          forward_map(s.columns)};
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const int64_t outputs = s.group_outputs();
  for (int64_t group = 0; group < s.groups; ++group) {
    const int64_t first = group * outputs;
    const float* bias = a.bias ? a.bias.as<float>() + first : nullptr;
    const auto y_at = [&](int64_t pixel) { return a.y + (pixel * s.out_channels + first); };
    convolve(
        context, im2col_of_input(s, a.x, group), s.batch,
        Lines{a.weight, s.filter_size(), 1}.from(first, 0), outputs,
        [&](int64_t pixel, float* buffer) {
          return a.y.dtype == DType::f32 ? BlockC{y_at(pixel).as<float>(), s.out_channels}
                                         : BlockC{buffer, outputs};
        },
        [&](int64_t pixel, int64_t count, const BlockC& sums) {
          finish_block(sums.data, sums.row_stride, count, outputs,
                       {y_at(pixel), s.out_channels, bias});
        });
  }
}

// With a stride, the inputs at phase, phase + stride, ... all meet the same subset of the taps. So
// their gradient is a convolution of dy with those taps alone. The textbook form inserts zeros into
// dy and multiplies by them; this does not.
struct Phase {
  TapMap map;
  int64_t last_tap = 0;  // the map's taps are the filter's, from this one backwards
  int64_t tap_step;

  Phase(const Window& w, int64_t phase) : tap_step(w.stride / std::gcd(w.stride, w.dilation)) {
    map = {w.out(), divide_up(w.in - phase, w.stride), 0, 1, 0, tap_step * w.dilation / w.stride};
    for (int64_t tap = 0; tap < w.taps; ++tap) {
      const int64_t distance = phase + w.padding - tap * w.dilation;
      if (distance % w.stride != 0) continue;
      ++map.taps;
      map.offset = distance / w.stride;
      last_tap = tap;
    }
  }
  int64_t filter_tap(int64_t tap) const { return last_tap - tap * tap_step; }
};

void input_gradient(const Context& context, const ConvShape& s, const ConvBackward& a,
                    int64_t group, int64_t row_phase, int64_t column_phase) {
  const Phase rows(s.rows, row_phase);
  const Phase columns(s.columns, column_phase);
  const int64_t inputs = s.group_inputs();
  const int64_t outputs = s.group_outputs();
  const Im2col im2col{a.dy + group * outputs, s.out_channels, outputs, rows.map, columns.map};
  if (im2col.k_size() == 0 && a.accumulate_dx) return;
  const Scratch<float> filters(context, im2col.k_size() * inputs);  // [tap][output][input]
  parallel_for(context, im2col.k_size(), inputs, [&](Range range) {
    for (int64_t k = range.begin; k < range.end; ++k) {
      const int64_t tap = rows.filter_tap(k / outputs / columns.map.taps) * s.columns.taps +
                          columns.filter_tap(k / outputs % columns.map.taps);
      const int64_t output = group * outputs + k % outputs;
      copy_row(a.weight.as<float>() + output * s.filter_size() + tap * inputs, &filters[k * inputs],
               inputs);
    }
  });

  const Target dx = a.dx + group * inputs;
  const bool is_in_place = s.rows.stride * s.columns.stride == 1 && dx.dtype == DType::f32;
  convolve(
      context, im2col, s.batch, {{filters.data(), DType::f32}, 1, inputs}, inputs,
      [&](int64_t pixel, float* buffer) {
        return is_in_place
                   ? BlockC{dx.as<float>() + pixel * s.in_channels, s.in_channels, a.accumulate_dx}
                   : BlockC{buffer, inputs};
      },
      [&](int64_t pixel, int64_t count, const BlockC& sums) {
        if (is_in_place) return;
        if (im2col.k_size() == 0) std::fill_n(sums.data, count * inputs, 0.0F);
        for (int64_t i = 0, length = 0; i < count; i += length) {  // a row of the image at a time
          const PixelCursor at(rows.map.out, columns.map.out, pixel + i);
          const int64_t row = at.image * s.rows.in + at.row * s.rows.stride + row_phase;
          const int64_t column = at.column * s.columns.stride + column_phase;
          length = std::min(count - i, columns.map.out - at.column);
          finish_block(sums.data + i * inputs, inputs, length, inputs,
                       {.out = dx + (row * s.columns.in + column) * s.in_channels,
                        .row_stride = s.columns.stride * s.in_channels,
                        .accumulate = a.accumulate_dx});
        }
      });
}

// dweight = dy^T im2col(x). A task takes one column block of dweight and, if there are too few
// blocks to occupy the threads, one slice of the pixels.
void weight_gradient(const Context& context, const ConvShape& s, const ConvBackward& a,
                     int64_t group) {
  const Im2col im2col = im2col_of_input(s, a.x, group);
  const int64_t outputs = s.group_outputs();
  const int64_t filter = s.filter_size();
  const int64_t column_blocks = divide_up(filter, kBlockK);
  const int64_t block_width = round_up(divide_up(filter, column_blocks), kLanes);
  const int64_t sum_stride = column_blocks * block_width;
  const int64_t pixel_work = outputs * block_width / kLanes;
  const int64_t workers = worker_count(context, s.out_pixels() * column_blocks, pixel_work);
  const int64_t slices =
      column_blocks >= 8 * workers ? 1 : workers / std::gcd(workers, column_blocks);
  const int64_t slice_size = divide_up(s.out_pixels(), slices);
  const Scratch<float> sums(context, slices * outputs * sum_stride);
  const Multiplier multiplier = multiplier_for(context, outputs, block_width, slice_size);
  const int64_t block_pixels = multiplier.is_f32() ? kBlockPixels : kScaleBlock;
  const int64_t a_size = packed_a_size(multiplier, outputs, block_pixels);
  const int64_t b_size = packed_b_size(multiplier, block_width, block_pixels);
  const int64_t buffer_size = a_size + b_size + block_pixels * kBufferStride;
  const Scratch<float> buffers(context, context.threads * buffer_size);
  const Lines dy = Lines{a.dy, 1, s.out_channels}.from(group * outputs, 0);

  parallel_for(context, slices * column_blocks, slice_size * pixel_work, [&](Range tasks) {
    float* packed = &buffers[tasks.worker * buffer_size];
    float* buffer = packed + a_size + b_size;
    std::fill_n(buffer, block_pixels * kBufferStride, 0.0F);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t slice = task / column_blocks;
      const int64_t k = task % column_blocks * block_width;
      float* sum = &sums[slice * outputs * sum_stride + k];
      for (int64_t output = 0; output < outputs; ++output)
        std::fill_n(sum + output * sum_stride, block_width, 0.0F);
      const int64_t end = std::min(s.out_pixels(), (slice + 1) * slice_size);
      for (int64_t pixel = slice * slice_size; pixel < end; pixel += block_pixels) {
        const int64_t count = std::min(block_pixels, end - pixel);
        im2col.copy_block(pixel, count, k, std::min(block_width, filter - k), buffer);
        gemm_block(
            pack_a(multiplier, dy.from(0, pixel), outputs, count, packed),
            rows_as_b(multiplier, buffer, kBufferStride, block_width, count, packed + a_size),
            {sum, sum_stride, true}, outputs, block_width, count);
      }
    }
  });
  parallel_for(context, outputs, slices * filter, [&](Range range) {
    for (int64_t output = range.begin; output < range.end; ++output) {
      sum_parts(&sums[output * sum_stride], slices, outputs * sum_stride, filter,
                a.dweight.as<float>() + (group * outputs + output) * filter, a.accumulate_dweight);
    }
  });
}

void backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  for (int64_t group = 0; group < s.groups; ++group) {
    if (a.dweight) weight_gradient(context, s, a, group);
    if (!a.dx) continue;
    for (int64_t row = 0; row < std::min(s.rows.stride, s.rows.in); ++row) {
      for (int64_t column = 0; column < std::min(s.columns.stride, s.columns.in); ++column)
        input_gradient(context, s, a, group, row, column);
    }
  }
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

ConvMethod im2col_conv(const Context& context) {
  return {STRETTO_SIMD(context, forward), STRETTO_SIMD(context, backward)};
}

}  // namespace stretto::kernels
#endif
