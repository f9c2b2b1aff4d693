// Convolution of any shape as a matrix product. The patches under a block of outputs are gathered
// into a buffer that stays in cache, so the whole patch matrix never exists.
#include <numeric>

#include "build_config.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_patches.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockPixels = 16 * kTileRows;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kPatchStride =
    kBlockDepth + 16;  // no power of two, so rows don't share cache sets

// Which inputs each output reads along one side: output * stride + offset + tap * spacing.
struct Reach {
  int64_t in;
  int64_t out;
  int64_t taps;
  int64_t stride;
  int64_t offset;
  int64_t spacing;

  bool is_identity() const { return taps == 1 && stride == 1 && offset == 0 && in == out; }
};

Reach forward_reach(const Window& w) {
  return {w.in, w.out(), w.taps, w.stride, -w.padding, w.dilation};
}

// One group's patches: a matrix with a row for each output pixel, and taps x channels columns.
struct Patches {
  const float* images;
  int64_t pixel_stride;
  int64_t channels;
  Reach rows;
  Reach columns;

  int64_t depth() const { return rows.taps * columns.taps * channels; }
  bool are_the_image() const { return rows.is_identity() && columns.is_identity(); }

  // Copies `depth` columns from `first` on, for `count` pixels from `pixel` on.
  void gather(int64_t pixel, int64_t count, int64_t first, int64_t depth, float* to) const {
    // Adjacent taps of one row are one run in memory, unless the window crosses an edge.
    const int64_t taps_in_run = columns.spacing == 1 && channels == pixel_stride ? columns.taps : 1;
    const PixelCursor start(rows.out, columns.out, pixel);
    for (int64_t k = first; k < first + depth;) {
      const int64_t tap = k / channels / taps_in_run * taps_in_run;
      const int64_t skipped = k - tap * channels;
      const int64_t length = std::min(taps_in_run * channels - skipped, first + depth - k);
      gather_run(start, count, tap, skipped, length, to + k - first);
      k += length;
    }
  }

  void gather_run(PixelCursor at, int64_t count, int64_t tap, int64_t skipped, int64_t length,
                  float* to) const {
    const int64_t row_offset = rows.offset + tap / columns.taps * rows.spacing;
    const int64_t column_offset = columns.offset + tap % columns.taps * columns.spacing;
    const int64_t step = columns.stride * channels;
    for (; count > 0; at.advance()) {
      const int64_t row = at.row * rows.stride + row_offset;
      const int64_t pixels = std::min(count, columns.out - at.column);  // of this row
      const int64_t column = at.column * columns.stride + column_offset;
      int64_t from = ((at.image * rows.in + row) * columns.in + column) * pixel_stride + skipped;
      // The part of the run that lies inside the image.
      int64_t begin = -column * channels - skipped;
      int64_t end = row < 0 || row >= rows.in ? 0 : begin + columns.in * channels;
      for (int64_t i = 0; i < pixels; ++i, begin -= step, end -= step) {
        if (begin <= 0 && end >= length) {
          copy_row(images + from, to, length);
        } else {
          const int64_t first = std::max<int64_t>(begin, 0);
          std::fill_n(to, length, 0.0F);
          if (first < std::min(end, length))
            copy_row(images + (from + first), to + first, std::min(end, length) - first);
        }
        from += columns.stride * pixel_stride;
        to += kPatchStride;
      }
      at.column += pixels - 1;
      count -= pixels;
    }
  }

  // The same block as an operand, gathered only if it must be.
  Left block(int64_t pixel, int64_t count, int64_t first, int64_t depth, float* buffer) const {
    if (are_the_image()) return {images + pixel * pixel_stride + first, pixel_stride, 1};
    gather(pixel, count, first, depth, buffer);
    return {buffer, kPatchStride, 1};
  }
};

// Multiplies the patches by the weights, a block of pixels at a time. `destination(pixel, buffer)`
// says where a block's results go, and `finish(pixel, count, result)` sees them complete.
template <class Destination, class Finish>
void convolve(const Context& context, const Patches& patches, int64_t batch, const Panels& weights,
              Destination destination, Finish finish) {
  const int64_t pixels = batch * patches.rows.out * patches.columns.out;
  const int64_t total_depth = patches.depth();
  const int64_t work = kTileRows * (total_depth + 1) * divide_up(weights.columns(), kLanes);
  const int64_t tiles = divide_up(pixels, kTileRows);
  const int64_t buffer_size = kBlockPixels * (kPatchStride + weights.columns());
  const Scratch<float> buffers(context, worker_count(context, tiles, work) * buffer_size);

  balanced_for(context, tiles, work, [&](Range range) {
    float* buffer = &buffers[range.worker * buffer_size];
    const int64_t end = std::min(pixels, range.end * kTileRows);
    for (int64_t pixel = range.begin * kTileRows; pixel < end; pixel += kBlockPixels) {
      const int64_t count = std::min(kBlockPixels, end - pixel);
      Result result = destination(pixel, buffer + kBlockPixels * kPatchStride);
      for (int64_t k = 0; k < total_depth; k += kBlockDepth, result.accumulate = true) {
        const int64_t depth = std::min(kBlockDepth, total_depth - k);
        multiply(patches.block(pixel, count, k, depth, buffer), weights.from(k), result, count,
                 weights.columns(), depth);
      }
      finish(pixel, count, result);
    }
  });
}

Patches input_patches(const ConvShape& s, Source x, int64_t group) {
  return {x.as<float>() + group * s.group_inputs(), s.in_channels, s.group_inputs(),
          forward_reach(s.rows), forward_reach(s.columns)};
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const Panels weights(context, s.filter_size(), s.group_outputs());
  for (int64_t group = 0; group < s.groups; ++group) {
    const int64_t first = group * s.group_outputs();
    const float* bias = a.bias ? a.bias.as<float>() + first : nullptr;
    weights.pack(context, 0, s.filter_size(), a.weight.as<float>() + first * s.filter_size(), 1,
                 s.filter_size());
    convolve(
        context, input_patches(s, a.x, group), s.batch, weights,
        [&](int64_t pixel, float* /*buffer*/) {
          return Result{a.y.as<float>() + pixel * s.out_channels + first, s.out_channels};
        },
        [&](int64_t /*pixel*/, int64_t count, const Result& y) {
          finish_rows(y.data, y.row_stride, count, s.group_outputs(), bias, Activation::none);
        });
  }
}

// The inputs at phase, phase + stride, ... all meet the same taps. So their gradient is a
// convolution of dy with those taps alone, and no product with an inserted zero is computed.
struct Phase {
  Reach reach;
  int64_t last_tap = 0;  // the reach meets the filter's taps from this one backwards
  int64_t tap_step;

  Phase(const Window& w, int64_t phase) : tap_step(w.stride / std::gcd(w.stride, w.dilation)) {
    reach = {w.out(), divide_up(w.in - phase, w.stride), 0, 1, 0, tap_step * w.dilation / w.stride};
    for (int64_t tap = 0; tap < w.taps; ++tap) {
      const int64_t distance = phase + w.padding - tap * w.dilation;
      if (distance % w.stride != 0) continue;
      ++reach.taps;
      reach.offset = distance / w.stride;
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
  const Patches patches{a.dy.as<float>() + group * outputs, s.out_channels, outputs, rows.reach,
                        columns.reach};
  if (patches.depth() == 0 && a.accumulate_dx) return;
  const Panels weights(context, patches.depth(), inputs);
  for (int64_t k = 0; k < patches.depth(); k += outputs) {
    const int64_t tap = rows.filter_tap(k / outputs / columns.reach.taps) * s.columns.taps +
                        columns.filter_tap(k / outputs % columns.reach.taps);
    weights.pack(context, k, outputs,
                 a.weight.as<float>() + group * outputs * s.filter_size() + tap * inputs,
                 s.filter_size(), 1);
  }

  float* dx = a.dx.as<float>() + group * inputs;
  const bool is_strided = s.rows.stride * s.columns.stride > 1;
  convolve(
      context, patches, s.batch, weights,
      [&](int64_t pixel, float* buffer) {
        return is_strided ? Result{buffer, inputs}
                          : Result{dx + pixel * s.in_channels, s.in_channels, a.accumulate_dx};
      },
      [&](int64_t pixel, int64_t count, const Result& block) {
        if (!is_strided) return;
        if (patches.depth() == 0) std::fill_n(block.data, count * inputs, 0.0F);
        PixelCursor at(rows.reach.out, columns.reach.out, pixel);
        for (int64_t i = 0; i < count; ++i, at.advance()) {
          const int64_t row = at.image * s.rows.in + at.row * s.rows.stride + row_phase;
          const int64_t column = at.column * s.columns.stride + column_phase;
          sum_parts(block.data + i * inputs, 1, 0, inputs,
                    dx + (row * s.columns.in + column) * s.in_channels, a.accumulate_dx);
        }
      });
}

// dweight = dy^T patches. A task takes a strip of its columns and, if there are too few strips to
// occupy the threads, a slice of the pixels.
void weight_gradient(const Context& context, const ConvShape& s, const ConvBackward& a,
                     int64_t group) {
  const Patches patches = input_patches(s, a.x, group);
  const int64_t outputs = s.group_outputs();
  const int64_t filter = s.filter_size();
  const int64_t strips = divide_up(filter, kBlockDepth);
  const int64_t strip_width = round_up(divide_up(filter, strips), kLanes);
  const int64_t sum_stride = strips * strip_width;
  const int64_t pixel_work = outputs * strip_width / kLanes;
  const int64_t workers = worker_count(context, s.out_pixels() * strips, pixel_work);
  const int64_t slices = strips >= 8 * workers ? 1 : workers / std::gcd(workers, strips);
  const int64_t slice_size = divide_up(s.out_pixels(), slices);
  const Scratch<float> sums(context, slices * outputs * sum_stride);
  const Scratch<float> buffers(context, context.threads * kBlockPixels * kPatchStride);

  parallel_for(context, slices * strips, slice_size * pixel_work, [&](Range tasks) {
    float* buffer = &buffers[tasks.worker * kBlockPixels * kPatchStride];
    std::fill_n(buffer, kBlockPixels * kPatchStride, 0.0F);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t slice = task / strips;
      const int64_t k = task % strips * strip_width;
      float* sum = &sums[slice * outputs * sum_stride + k];
      for (int64_t output = 0; output < outputs; ++output)
        std::fill_n(sum + output * sum_stride, strip_width, 0.0F);
      const int64_t end = std::min(s.out_pixels(), (slice + 1) * slice_size);
      for (int64_t pixel = slice * slice_size; pixel < end; pixel += kBlockPixels) {
        const int64_t count = std::min(kBlockPixels, end - pixel);
        patches.gather(pixel, count, k, std::min(strip_width, filter - k), buffer);
        const Left dy{a.dy.as<float>() + pixel * s.out_channels + group * outputs, 1,
                      s.out_channels};
        multiply(dy, {buffer, kPatchStride}, {sum, sum_stride, true}, outputs, strip_width, count);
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

ConvMethod patch_conv(const Context& context) {
  return {STRETTO_SIMD(context, forward), STRETTO_SIMD(context, backward)};
}

}  // namespace stretto::kernels
#endif
