// Depthwise convolution: one filter for each channel, as in MobileNet (Howard et al., 2017).
//
// No sum runs over channels, so a GEMM would be one column wide. Instead each SIMD lane takes a
// channel, and the weights are transposed to [tap][channel] to match. The arithmetic is always f32.
//
// Threads divide the rows of the result. Each keeps the input rows under its window in a ring
// buffer, in f32 and with zeros on both sides. So a row is read from memory and converted only
// once, and the inner loops test no edge. All the outputs of a row then sum the same list of
// (value, weight) terms, each shifted by its column, and four of them share each load of a weight.
//
//   forward           One list for each row of y.
//   input_gradient    One for each row of dx and each phase of the stride, over rows of dy.
//   weight_gradient   The forward pass's lists. Each chunk keeps its own sums, which are added in a
//                     fixed order.
//
// Read sum_terms first. reference_forward in conv.cpp defines the result.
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

// The most recent rows of a batch of images, for each worker.
class RowRing {
 public:
  // `rows` of them fit, each with `margin` pixels of zeros on either side.
  RowRing(const Context& context, const ConvShape& s, Source images, int64_t width, int64_t rows,
          int64_t margin)
      : images_(images),
        channels_(s.in_channels),
        width_(width),
        rows_(rows),
        margin_(margin * padded_channels(s)),
        slot_size_(margin_ + width * padded_channels(s)),  // neighbours share a margin
        values_(context, context.threads * rows * slot_size_ + margin_),
        held_(context, context.threads * (rows + kCacheLine)) {
    for (int64_t slot = 0; slot <= context.threads * rows; ++slot)
      std::fill_n(&values_[slot * slot_size_], margin_, 0.0F);
    std::fill_n(held_.data(), context.threads * (rows + kCacheLine), -1);
  }

  // The first pixel of a row, counted over the whole batch.
  const float* row(int64_t worker, int64_t row) const {
    float* to = &values_[(worker * rows_ + row % rows_) * slot_size_ + margin_];
    if (std::exchange(held_[worker * (rows_ + kCacheLine) + row % rows_], row) != row)
      with_image_type(images_.dtype, [&]<class T>(T) { read(images_.as<T>(), row, to); });
    return to;
  }

 private:
  template <class T>
  void read(const T* images, int64_t row, float* to) const {
    const int64_t channels = channels_;
    const T* from = images + row * width_ * channels;
    for (int64_t i = width_; i > 0; --i, from += channels, to += round_up(channels, kLanes)) {
      for_each_vector(channels, [=](int64_t c, auto lanes) {
        store(load_and_prefetch(from + c, kPrefetchDistance, lanes), to + c);
      });
    }
  }

  Source images_;
  int64_t channels_;
  int64_t width_;
  int64_t rows_;
  int64_t margin_;
  int64_t slot_size_;
  Scratch<float> values_;
  Scratch<int64_t> held_;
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

// The last group of pixels may overhang the row.
RowRing ring_of_inputs(const Context& context, const ConvShape& s, Source x) {
  const int64_t overhang = s.columns.out() > 1 ? kPixelsAtOnce * s.columns.stride : 0;
  return {context,
          s,
          x,
          s.columns.in,
          std::min(s.rows.span(), s.rows.in),
          s.columns.padding + overhang};
}

// The terms of one row of y, counted over the whole batch.
Terms forward_terms(const ConvShape& s, const RowRing& x, int64_t worker, int64_t row, Term* room) {
  const int64_t width = padded_channels(s);
  Terms terms{.begin = room, .value_step = s.columns.out() > 1 ? s.columns.stride * width : 0};
  for (int64_t r = 0; r < s.rows.taps; ++r) {
    const int64_t input = s.rows.position(row % s.rows.out(), r);
    if (!s.rows.contains(input)) continue;
    const float* values = x.row(worker, row / s.rows.out() * s.rows.in + input);
    for (int64_t c = 0; c < s.columns.taps; ++c)
      *terms.end++ = {values + s.columns.position(0, c) * width, (r * s.columns.taps + c) * width};
  }
  return terms;
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const Scratch<float> weights(context, s.taps() * padded_channels(s));
  transpose_weights(s, a.weight, weights.data());
  const RowRing x = ring_of_inputs(context, s, a.x);
  const TermLists lists(context, s);
  const int64_t row_size = s.columns.out() * s.in_channels;
  balanced_for(context, s.batch * s.rows.out(), row_size * s.taps(), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      sum_terms(forward_terms(s, x, rows.worker, row, lists.of(rows.worker)), weights.data(),
                s.columns.out(), s.in_channels,
                {a.y + row * row_size, s.in_channels, a.bias.as<float>()});
    }
  });
}

// The output, which may be outside y, whose window meets `position` with this tap.
std::optional<int64_t> output_meeting(const Window& w, int64_t position, int64_t tap) {
  const int64_t distance = position + w.padding - tap * w.dilation;
  return distance % w.stride == 0 ? std::optional(distance / w.stride) : std::nullopt;
}

// The terms of the pixels at phase, phase + stride, ... in one row of dx.
Terms backward_terms(const ConvShape& s, const RowRing& dy, int64_t worker, int64_t row,
                     int64_t phase, Term* room) {
  const int64_t width = padded_channels(s);
  Terms terms{.begin = room, .value_step = width};
  for (int64_t r = 0; r < s.rows.taps; ++r) {
    const int64_t output = output_meeting(s.rows, row % s.rows.in, r).value_or(-1);
    if (output < 0 || output >= s.rows.out()) continue;
    const float* values = dy.row(worker, row / s.rows.in * s.rows.out() + output);
    for (int64_t c = 0; c < s.columns.taps; ++c) {
      if (const auto column = output_meeting(s.columns, phase, c))
        *terms.end++ = {values + *column * width, (r * s.columns.taps + c) * width};
    }
  }
  return terms;
}

void input_gradient(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const Scratch<float> weights(context, s.taps() * padded_channels(s));
  transpose_weights(s, a.weight, weights.data());
  const RowRing dy(context, s, a.dy, s.columns.out(), std::min(s.rows.span(), s.rows.out()),
                   s.columns.span() + kPixelsAtOnce);
  const TermLists lists(context, s);
  const int64_t stride = s.columns.stride;
  const int64_t row_size = s.columns.in * s.in_channels;
  balanced_for(context, s.batch * s.rows.in, row_size * s.taps(), [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t phase = 0; phase < std::min(stride, s.columns.in); ++phase) {
        sum_terms(backward_terms(s, dy, rows.worker, row, phase, lists.of(rows.worker)),
                  weights.data(), divide_up(s.columns.in - phase, stride), s.in_channels,
                  {.out = a.dx + (row * row_size + phase * s.in_channels),
                   .row_stride = stride * s.in_channels,
                   .accumulate = a.accumulate_dx});
      }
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
  const int64_t count = s.batch * s.rows.out();
  const int64_t work = s.columns.out() * size;
  const int64_t chunks = chunk_count(context, count, work);
  const Scratch<float> sums(context, chunks * size);
  std::fill_n(sums.data(), chunks * size, 0.0F);
  const RowRing x = ring_of_inputs(context, s, a.x);
  const RowRing dy(context, s, a.dy, s.columns.out(), 1, kPixelsAtOnce);
  const TermLists lists(context, s);
  balanced_for(context, count, work, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      add_products(forward_terms(s, x, rows.worker, row, lists.of(rows.worker)),
                   dy.row(rows.worker, row), s.columns.out(), width, &sums[rows.chunk * size]);
    }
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
