// Depthwise convolution: one filter for each channel, as in MobileNet (Howard et al., 2017).
//
// No sum runs over channels, so a GEMM would be one column wide. Instead each SIMD lane takes a
// channel, and the weights are transposed to [tap][channel] to match. There is little arithmetic
// for each byte, so the loops prefetch.
//
//   forward, input_gradient   List the (value, weight) pairs that each pixel sums, then sum them
//   for
//                             all its channels. Threads divide the pixels.
//   weight_gradient           Threads divide the rows of dy. Each chunk keeps its own sums, which
//                             are added in a fixed order.
//
// Read sum_terms first. reference_forward in conv.cpp defines the result.
#include "build_config.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_depthwise.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPrefetchDistance = 1024;  // in floats

void transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
  }
}

// The offsets of the value and the weight in one term of a pixel's sum.
struct Term {
  int64_t value;
  int64_t weight;
};

// to = start + the sum of a pixel's terms. `list(pixel, visit)` calls `visit(tap, source pixel)`
// for each, and `start(pixel)` returns a row of channels, or null for zeros.
template <class List, class Start>
void sum_terms(const Context& context, const ConvShape& s, Source values, Source filters, Target to,
               int64_t height, int64_t width, const List& list, const Start& start) {
  const int64_t channels = s.in_channels;
  const int64_t room = round_up(s.taps(), 8) + 8;  // so that workers share no cache line
  const Scratch<float> weights(context, s.taps() * channels);
  const Scratch<Term> lists(context, context.threads * room);
  transpose(filters.as<float>(), channels, s.taps(), weights.data());
  balanced_for(context, s.batch * height * width, s.taps() * channels, [&](Range pixels) {
    Term* const terms = &lists[pixels.worker * room];
    const float* const from = values.as<float>();
    const float* const by = weights.data();
    PixelCursor at(height, width, pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, at.advance()) {
      Term* end = terms;
      list(at, [&](int64_t tap, int64_t source) { *end++ = {source * channels, tap * channels}; });
      const float* initial = start(pixel);
      float* result = to.as<float>() + pixel * channels;
      for_each_vector(channels, [=](int64_t c, auto lanes) {
        Vec sum = initial ? load(initial + c, lanes) : Vec(0);
        for (const Term* term = terms; term != end; ++term)
          sum = fma(load(from + term->value + c, lanes), load(by + term->weight + c, lanes), sum);
        if (end != terms) __builtin_prefetch(from + end[-1].value + c + kPrefetchDistance, 0, 2);
        __builtin_prefetch(result + c + kPrefetchDistance, 1, 2);
        store(sum, result + c, lanes);
      });
    }
  });
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  sum_terms(
      context, s, a.x, a.weight, a.y, s.rows.out(), s.columns.out(),
      [&](const PixelCursor& output, const auto& visit) {
        for_each_tap(s.rows, s.columns, output, visit);
      },
      [&](int64_t /*pixel*/) { return a.bias.as<float>(); });
}

// The output whose window meets `position` with this tap, or -1.
int64_t output_meeting(const Window& w, int64_t outputs, int64_t position, int64_t tap) {
  const int64_t distance = position + w.padding - tap * w.dilation;
  const int64_t output = w.stride == 1 ? distance : distance / w.stride;
  return output * w.stride == distance && output >= 0 && output < outputs ? output : -1;
}

void input_gradient(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t height = s.rows.out();
  const int64_t width = s.columns.out();
  const auto list = [&](const PixelCursor& input, const auto& visit) {
    for (int64_t r = 0; r < s.rows.taps; ++r) {
      const int64_t row = output_meeting(s.rows, height, input.row, r);
      for (int64_t c = 0; row >= 0 && c < s.columns.taps; ++c) {
        const int64_t column = output_meeting(s.columns, width, input.column, c);
        if (column >= 0)
          visit(r * s.columns.taps + c, (input.image * height + row) * width + column);
      }
    }
  };
  sum_terms(context, s, a.dy, a.weight, a.dx, s.rows.in, s.columns.in, list, [&](int64_t pixel) {
    return a.accumulate_dx ? a.dx.as<float>() + pixel * s.in_channels : nullptr;
  });
}

// Multiplies one row of dy by one row of x, and adds the result to sums[tap column][channel].
void accumulate_row(const Window w, int64_t channels, const float* dy, const float* x,
                    float* sums) {
  constexpr int64_t kBlock = 8;  // outputs whose values stay in cache for all the taps
  const int64_t outputs = w.out();
  for (int64_t start = 0; start < outputs; start += kBlock) {
    for (int64_t tap = 0; tap < w.taps; ++tap) {
      int64_t first = start;
      int64_t last = std::min(start + kBlock, outputs);
      while (first < last && !w.contains(w.position(first, tap))) ++first;
      while (first < last && !w.contains(w.position(last - 1, tap))) --last;
      for_each_vector(channels, [=](int64_t c, auto lanes) {
        Vec sum = load(sums + tap * channels + c, lanes);
        for (int64_t i = first; i < last; ++i) {
          const float* gradient = dy + i * channels + c;
          const float* value = x + w.position(i, tap) * channels + c;
          __builtin_prefetch((tap == 0 ? gradient : value) + kBlock * channels, 0, 2);
          sum = fma(load(gradient, lanes), load(value, lanes), sum);
        }
        store(sum, sums + tap * channels + c, lanes);
      });
    }
  }
}

void weight_gradient(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t channels = s.in_channels;
  const int64_t size = s.taps() * channels;
  const int64_t height = s.rows.out();
  const int64_t work = s.columns.out() * size;
  const int64_t chunks = chunk_count(context, s.batch * height, work);
  const Scratch<float> sums(context, (chunks + 2) * size);
  std::fill_n(sums.data(), chunks * size, 0.0F);
  balanced_for(context, s.batch * height, work, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t tap = 0; tap < s.rows.taps; ++tap) {
        const int64_t input = s.rows.position(row % height, tap);
        if (!s.rows.contains(input)) continue;
        accumulate_row(
            s.columns, channels, a.dy.as<float>() + row * s.columns.out() * channels,
            a.x.as<float>() + (row / height * s.rows.in + input) * s.columns.in * channels,
            &sums[rows.chunk * size + tap * s.columns.taps * channels]);
      }
    }
  });
  float* total = &sums[chunks * size];
  sum_parts(sums.data(), chunks, size, size, total, false);
  transpose(total, s.taps(), channels, total + size);
  sum_parts(total + size, 1, 0, size, a.dweight.as<float>(), a.accumulate_dweight);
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
