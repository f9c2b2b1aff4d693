// Depthwise convolution: one filter for each channel, as in MobileNet (Howard et al., 2017).
//
// No sum runs over channels, so a GEMM would be one column wide. Instead each SIMD lane takes a
// channel, and the weights are transposed to [tap][channel] to match. The arithmetic is always f32.
//
// The result is cut into strips of up to 128 columns, and threads divide the strips' rows. Each
// keeps the input rows under its window in a ring buffer, in f32 and with their padding. So a row
// is read from memory and converted only once, and the inner loops test no edge. All the outputs of
// a row then sum the same list of (value, weight) terms, each shifted by its column, and four of
// them share each load of a weight.
//
//   forward           One list for each row of y.
//   input_gradient    One for each row of dx and each phase of the stride, over rows of dy.
//   weight_gradient   The forward pass's lists. Each chunk keeps its own sums, which are added in a
//                     fixed order.
//
// Read sum_terms first. reference_forward in conv.cpp defines the result.
#include <memory>
#include <optional>

#include "build_config.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_depthwise.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int kPixelsAtOnce = 4;
constexpr int64_t kPrefetchDistance = 1024;  // in values

// Every buffer's pixels are whole vectors wide.
int64_t padded_channels(const ConvShape& s) { return round_up(s.in_channels, kLanes); }

// One row of one strip. Rows count over the whole batch.
struct Task {
  int64_t worker;
  int64_t row;
  int64_t first_column;
  int64_t columns;
};

// How a result of `rows` rows is cut up.
struct Strips {
  int64_t rows;
  int64_t columns;
  int64_t work;  // for one column of one row
  int64_t width = std::min<int64_t>(round_up(columns, kPixelsAtOnce), 128);

  int64_t tasks() const { return rows * divide_up(columns, width); }
  int64_t workers(const Context& context) const {
    return worker_count(context, tasks(), width * work);
  }
  int64_t chunks(const Context& context) const {
    return chunk_count(context, tasks(), width * work);
  }

  // Calls `run(task, chunk)`.
  template <class Run>
  void for_each(const Context& context, const Run& run) const {
    balanced_for(context, tasks(), width * work, [&](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const int64_t first = i / rows * width;
        run(Task{range.worker, i % rows, first, std::min(width, columns - first)}, range.chunk);
      }
    });
  }
};

// The most recent pieces of rows of a batch of images, for each worker.
class RowRing {
 public:
  // Each worker keeps `rows` pieces of `pixels` pixels.
  RowRing(const Context& context, int64_t workers, const ConvShape& s, Source images,
          int64_t image_width, int64_t rows, int64_t pixels)
      : images_(images),
        channels_(s.in_channels),
        image_width_(image_width),
        rows_(rows),
        pixels_(pixels),
        values_(context, workers * rows * pixels * padded_channels(s)),
        held_(context, workers * (rows + kCacheLine)) {
    std::uninitialized_fill_n(held_.data(), workers * (rows + kCacheLine), Place{-1, 0});
  }

  // The piece that starts at `column`. Pixels outside the image are zeros.
  const float* piece(int64_t worker, int64_t row, int64_t column) const {
    float* to = &values_[(worker * rows_ + row % rows_) * pixels_ * round_up(channels_, kLanes)];
    const Place place{row, column};
    if (std::exchange(held_[worker * (rows_ + kCacheLine) + row % rows_], place) != place)
      with_image_type(images_.dtype, [&]<class T>(T) { read(images_.as<T>(), row, column, to); });
    return to;
  }

 private:
  using Place = std::pair<int64_t, int64_t>;

  template <class T>
  void read(const T* images, int64_t row, int64_t first, float* to) const {
    const int64_t channels = channels_;
    const int64_t width = round_up(channels, kLanes);
    for (int64_t column = first; column < first + pixels_; ++column, to += width) {
      if (column < 0 || column >= image_width_) {
        std::fill_n(to, width, 0.0F);
        continue;
      }
      const T* from = images + (row * image_width_ + column) * channels;
      for_each_vector(channels, [=](int64_t c, auto lanes) {
        store(load_and_prefetch(from + c, kPrefetchDistance, lanes), to + c);
      });
    }
  }

  Source images_;
  int64_t channels_;
  int64_t image_width_;
  int64_t rows_;
  int64_t pixels_;
  Scratch<float> values_;
  Scratch<Place> held_;
};

// One term of the sum for a row's first pixel.
struct Term {
  const float* value;
  int64_t tap;  // its offset in a [tap][channel] array
};

struct Terms {
  Term* begin;
  Term* end = begin;
  int64_t value_step = 0;  // from one pixel's values to the next's
};

// Room for each worker's list.
class TermLists {
 public:
  TermLists(const Context& context, const ConvShape& s)
      : room_(s.taps() + kCacheLine), lists_(context, context.threads * room_) {}
  Term* of(int64_t worker) const { return &lists_[worker * room_]; }

 private:
  int64_t room_;  // with a gap, so that workers share no cache line
  Scratch<Term> lists_;
};

// The weights as [tap][channel].
void transpose_weights(const ConvShape& s, Source weight, float* to) {
  std::fill_n(to, s.taps() * padded_channels(s), 0.0F);
  for (int64_t c = 0; c < s.in_channels; ++c) {
    for (int64_t tap = 0; tap < s.taps(); ++tap)
      to[tap * padded_channels(s) + c] = weight.as<float>()[c * s.taps() + tap];
  }
}

// Sums the terms for `pixels` pixels, and stores or adds them as the epilogue says.
template <class T>
void sum_terms_as(const Terms terms, const float* weights, int64_t pixels, int64_t channels,
                  const Epilogue to) {
  for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    for_each_vector(channels, [&](int64_t c, auto lanes) {
      std::array<Vec, kPixelsAtOnce> sums;
      sums.fill(to.bias != nullptr ? load(to.bias + c, lanes) : Vec(0));
      for (const Term* term = terms.begin; term != terms.end; ++term) {
        const Vec weight = load(weights + term->tap + c);
        const float* value = term->value + first * terms.value_step + c;
#pragma GCC unroll 4
        for (int i = 0; i < kPixelsAtOnce; ++i)
          sums[i] = fma(load(value + i * terms.value_step), weight, sums[i]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kPixelsAtOnce; ++i) {
        if (first + i >= pixels) break;
        T* out = to.out.as<T>() + (first + i) * to.row_stride + c;
        __builtin_prefetch(out + kPixelsAtOnce * to.row_stride, 1, 2);
        store(to.accumulate ? sums[i] + load(out, lanes) : sums[i], out, lanes);
      }
    });
  }
}

void sum_terms(const Terms& terms, const float* weights, int64_t pixels, int64_t channels,
               const Epilogue& to) {
  with_image_type(to.out.dtype,
                  [&]<class T>(T) { sum_terms_as<T>(terms, weights, pixels, channels, to); });
}

Strips strips_of_output(const ConvShape& s) {
  return {s.batch * s.rows.out(), s.columns.out(), s.taps() * s.in_channels};
}

RowRing ring_of_inputs(const Context& context, const ConvShape& s, Source x, const Strips& y) {
  return {context,
          y.workers(context),
          s,
          x,
          s.columns.in,
          std::min(s.rows.span(), s.rows.in),
          (y.width - 1) * s.columns.stride + s.columns.span()};
}

Terms forward_terms(const ConvShape& s, const RowRing& x, const Task& task, Term* room) {
  const int64_t width = padded_channels(s);
  Terms terms{.begin = room, .value_step = s.columns.stride * width};
  for (int64_t r = 0; r < s.rows.taps; ++r) {
    const int64_t input = s.rows.position(task.row % s.rows.out(), r);
    if (!s.rows.contains(input)) continue;
    const float* values = x.piece(task.worker, task.row / s.rows.out() * s.rows.in + input,
                                  s.columns.position(task.first_column, 0));
    for (int64_t c = 0; c < s.columns.taps; ++c)
      *terms.end++ = {values + c * s.columns.dilation * width, (r * s.columns.taps + c) * width};
  }
  return terms;
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const Scratch<float> weights(context, s.taps() * padded_channels(s));
  transpose_weights(s, a.weight, weights.data());
  const Strips y = strips_of_output(s);
  const RowRing x = ring_of_inputs(context, s, a.x, y);
  const TermLists lists(context, s);
  y.for_each(context, [&](const Task& task, int64_t /*chunk*/) {
    const int64_t pixel = task.row * y.columns + task.first_column;
    sum_terms(forward_terms(s, x, task, lists.of(task.worker)), weights.data(), task.columns,
              s.in_channels, {a.y + pixel * s.in_channels, s.in_channels, a.bias.as<float>()});
  });
}

// The output, which may be outside y, whose window meets `position` with this tap.
std::optional<int64_t> output_meeting(const Window& w, int64_t position, int64_t tap) {
  const int64_t distance = position + w.padding - tap * w.dilation;
  return distance % w.stride == 0 ? std::optional(distance / w.stride) : std::nullopt;
}

// The terms of the pixels at phase, phase + stride, ... in one row of dx. The task's columns count
// those pixels.
Terms backward_terms(const ConvShape& s, const RowRing& dy, const Task& task, int64_t phase,
                     Term* room) {
  const int64_t width = padded_channels(s);
  const int64_t earliest = (s.columns.padding - s.columns.span()) / s.columns.stride;
  Terms terms{.begin = room, .value_step = width};
  for (int64_t r = 0; r < s.rows.taps; ++r) {
    const int64_t output = output_meeting(s.rows, task.row % s.rows.in, r).value_or(-1);
    if (output < 0 || output >= s.rows.out()) continue;
    const float* values = dy.piece(task.worker, task.row / s.rows.in * s.rows.out() + output,
                                   task.first_column + earliest);
    for (int64_t c = 0; c < s.columns.taps; ++c) {
      if (const auto column = output_meeting(s.columns, phase, c))
        *terms.end++ = {values + (*column - earliest) * width, (r * s.columns.taps + c) * width};
    }
  }
  return terms;
}

void input_gradient(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const Scratch<float> weights(context, s.taps() * padded_channels(s));
  transpose_weights(s, a.weight, weights.data());
  const int64_t stride = s.columns.stride;
  const Strips dx{s.batch * s.rows.in, divide_up(s.columns.in, stride), s.taps() * s.in_channels};
  const RowRing dy(context, dx.workers(context), s, a.dy, s.columns.out(),
                   std::min(s.rows.span(), s.rows.out()), dx.width + s.columns.span() / stride + 2);
  const TermLists lists(context, s);
  dx.for_each(context, [&](const Task& task, int64_t /*chunk*/) {
    const int64_t first = task.first_column * stride;
    for (int64_t phase = 0; phase < std::min(stride, s.columns.in - first); ++phase) {
      sum_terms(backward_terms(s, dy, task, phase, lists.of(task.worker)), weights.data(),
                std::min(task.columns, divide_up(s.columns.in - first - phase, stride)),
                s.in_channels,
                {.out = a.dx + (task.row * s.columns.in + first + phase) * s.in_channels,
                 .row_stride = stride * s.in_channels,
                 .accumulate = a.accumulate_dx});
    }
  });
}

// Adds each term's values, times a row of dy, to sums[tap][channel].
void add_products(const Terms terms, const float* dy, int64_t pixels, int64_t width, float* sums) {
  for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    for (int64_t c = 0; c < width; c += kLanes) {
      std::array<Vec, kPixelsAtOnce> gradients;
#pragma GCC unroll 4
      for (int i = 0; i < kPixelsAtOnce; ++i) gradients[i] = load(dy + (first + i) * width + c);
      for (const Term* term = terms.begin; term != terms.end; ++term) {
        const float* value = term->value + first * terms.value_step + c;
        Vec sum = load(sums + term->tap + c);
#pragma GCC unroll 4
        for (int i = 0; i < kPixelsAtOnce; ++i)
          sum = fma(load(value + i * terms.value_step), gradients[i], sum);
        store(sum, sums + term->tap + c);
      }
    }
  }
}

void weight_gradient(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t width = padded_channels(s);
  const int64_t size = s.taps() * width;
  const Strips y = strips_of_output(s);
  const int64_t chunks = y.chunks(context);
  const Scratch<float> sums(context, chunks * size);
  std::fill_n(sums.data(), chunks * size, 0.0F);
  const RowRing x = ring_of_inputs(context, s, a.x, y);
  const RowRing dy(context, y.workers(context), s, a.dy, y.columns, 1, y.width);
  const TermLists lists(context, s);
  y.for_each(context, [&](const Task& task, int64_t chunk) {
    add_products(forward_terms(s, x, task, lists.of(task.worker)),
                 dy.piece(task.worker, task.row, task.first_column), task.columns, width,
                 &sums[chunk * size]);
  });
  sum_parts(sums.data(), chunks, size, size, sums.data(), false);
  float* to = a.dweight.as<float>();
  for (int64_t c = 0; c < s.in_channels; ++c) {
    for (int64_t tap = 0; tap < s.taps(); ++tap, ++to)
      *to = sums[tap * width + c] + (a.accumulate_dweight ? *to : 0);
  }
}

void backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  if (a.dx) input_gradient(context, s, a);
  if (a.dweight) weight_gradient(context, s, a);
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

ConvMethod depthwise_conv(const Context& context) {
  return {STRETTO_SIMD(context, forward), STRETTO_SIMD(context, backward)};
}

}  // namespace stretto::kernels
#endif
