// Direct convolution of channels-last images, for f64 and for what cuDNN refuses. It is a last
// resort, so it is plain rather than fast: it uses no im2col and no shared memory.
//
// In the forward pass a thread computes one output value, and for dx one input value, by looping
// over the filter's taps and the group's channels. Each weight's gradient is a sum over all the
// output pixels, which reduce.cuh spreads over blocks.
#include "kernels/cuda/own.h"
#include "kernels/cuda/pixels.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda::own {
namespace {

// The sizes that would take a division each time.
struct Sizes : ConvShape {
  int64_t height = rows.out();
  int64_t width = columns.out();
  int64_t inputs = group_inputs();
  int64_t outputs = group_outputs();
  int64_t filter = filter_size();
};

template <class T>
void direct_conv_forward(const Context& context, const Sizes& s, Source x, Source weight,
                         Target y) {
  for_each_index(context, s.out_pixels() * s.out_channels, [=] __device__(int64_t i) {
    const Place output(i, s.height, s.width, s.out_channels);
    const int64_t first = quotient(output.channel, s.outputs) * s.inputs;
    T sum = 0;
    for_each_input(s.rows, s.columns, output, [&](int64_t tap, int64_t pixel) {
      for (int64_t c = 0; c < s.inputs; ++c)
        sum += load_one<T>(x, pixel * s.in_channels + first + c) *
               load_one<T>(weight, output.channel * s.filter + tap * s.inputs + c);
    });
    store_one(y, i, sum);
  });
}

template <class T>
void direct_conv_input_gradient(const Context& context, const Sizes& s, Source dy, Source weight,
                                Target dx) {
  for_each_index(context, s.in_pixels() * s.in_channels, [=] __device__(int64_t i) {
    const Place input(i, s.rows.in, s.columns.in, s.in_channels);
    int64_t group = input.channel;
    const int64_t c = take(group, s.inputs);
    T sum = 0;
    for_each_output(s.rows, s.columns, s.height, s.width, input, [&](int64_t tap, int64_t pixel) {
      for (int64_t k = group * s.outputs; k < (group + 1) * s.outputs; ++k)
        sum += load_one<T>(dy, pixel * s.out_channels + k) *
               load_one<T>(weight, k * s.filter + tap * s.inputs + c);
    });
    store_one(dx, i, sum);
  });
}

template <class T>
void direct_conv_weight_gradient(const Context& context, const Sizes& s, Source dy, Source x,
                                 Target dweight) {
  const auto term = [=] __device__(int64_t /*outer*/, int64_t pixel, int64_t element) -> double {
    const Place output(pixel, s.height, s.width, 1);
    const Place tap(element, s.rows.taps, s.columns.taps, s.inputs);  // whose image is the filter
    const int64_t row = s.rows.position(output.row, tap.row);
    const int64_t column = s.columns.position(output.column, tap.column);
    if (!s.rows.contains(row) || !s.columns.contains(column)) return 0;
    const int64_t channel = quotient(tap.image, s.outputs) * s.inputs + tap.channel;
    return load_one<T>(dy, pixel * s.out_channels + tap.image) *
           load_one<T>(x,
                       ((output.image * s.rows.in + row) * s.columns.in + column) * s.in_channels +
                           channel);
  };
  const auto finish = [=] __device__(int64_t element, double sum) {
    store_one(dweight, element, static_cast<T>(sum));
  };
  reduce_axis(context, {1, s.out_pixels(), s.out_channels * s.filter}, 0.0, term, Plus{}, finish);
}

}  // namespace

void conv_forward(const Context& context, const ConvShape& shape, Source x, Source weight,
                  Target y) {
  (y.dtype == DType::f64 ? direct_conv_forward<double>
                         : direct_conv_forward<float>)(context, {shape}, x, weight, y);
}

void conv_input_gradient(const Context& context, const ConvShape& shape, Source dy, Source weight,
                         Target dx) {
  (dx.dtype == DType::f64 ? direct_conv_input_gradient<double>
                          : direct_conv_input_gradient<float>)(context, {shape}, dy, weight, dx);
}

void conv_weight_gradient(const Context& context, const ConvShape& shape, Source dy, Source x,
                          Target dweight) {
  (dweight.dtype == DType::f64
       ? direct_conv_weight_gradient<double>
       : direct_conv_weight_gradient<float>)(context, {shape}, dy, x, dweight);
}

}  // namespace stretto::kernels::cuda::own
