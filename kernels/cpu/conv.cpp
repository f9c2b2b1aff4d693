// 2-D convolution on the CPU: the reference loops, and the choice among the fast algorithms.
//
// Images are channels-last, so a convolution is y[pixel][out] = sum over taps and input channels of
// x[pixel under that tap][in] * weight[out][tap][in]. choose_method picks, in this order:
//   depthwise    one filter for each channel                         conv_depthwise.cpp
//   pointwise    1x1 with stride 1, which is a GEMM with no copy     here
//   Winograd     3x3 with stride 1, and enough channels and tiles    conv_winograd.cpp
//   im2col       any other shape                                     conv_im2col.cpp
// Each does its own blocking and threading. They read and write images in f32 or bf16, in place.
// Images in f16, and 16-bit weights, are first copied to f32.
//
// Read reference_forward first: it defines the result.
#include "kernels/conv.h"

#include <algorithm>

#include "kernels/cpu/conv_methods.h"
#include "kernels/cpu/converted.h"
#include "kernels/cuda/cuda.h"
#include "kernels/gemm.h"
#include "kernels/onednn/onednn.h"
#include "stretto/kernels/parallel.h"

namespace stretto::kernels {
namespace {

// Calls `visit(x offset, weight offset)` for each term of the sum that gives one output value.
template <class Visit>
void for_each_term(const ConvShape& s, const PixelCursor& output, int64_t channel, Visit visit) {
  const int64_t inputs = s.group_inputs();
  const int64_t first_input = channel / s.group_outputs() * inputs;
  for_each_tap(s.rows, s.columns, output, [&](int64_t tap, int64_t pixel) {
    const int64_t x = pixel * s.in_channels + first_input;
    const int64_t weight = (channel * s.taps() + tap) * inputs;
    for (int64_t c = 0; c < inputs; ++c) visit(x + c, weight + c);
  });
}

template <class T>
void reference_forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  parallel_for(context, s.out_pixels(), s.out_channels * s.filter_size(), [&](Range pixels) {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      const PixelCursor output(s.rows.out(), s.columns.out(), pixel);
      for (int64_t channel = 0; channel < s.out_channels; ++channel) {
        double sum = a.bias ? a.bias[channel] : 0;
        for_each_term(s, output, channel, [&](int64_t x, int64_t weight) {
          sum += static_cast<double>(a.x.as<T>()[x]) * a.weight.as<T>()[weight];
        });
        a.y.set(pixel * s.out_channels + channel, sum);
      }
    }
  });
}

template <class T>
void reference_backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t x_size = a.dx ? s.in_pixels() * s.in_channels : 0;
  const int64_t weight_size = a.dweight ? s.out_channels * s.filter_size() : 0;
  const Scratch<double> dx(context, x_size);
  const Scratch<double> dweight(context, weight_size);
  for (int64_t i = 0; i < x_size; ++i) dx[i] = a.accumulate_dx ? a.dx[i] : 0;
  for (int64_t i = 0; i < weight_size; ++i) dweight[i] = a.accumulate_dweight ? a.dweight[i] : 0;

  for (int64_t pixel = 0; pixel < s.out_pixels(); ++pixel) {
    const PixelCursor output(s.rows.out(), s.columns.out(), pixel);
    for (int64_t channel = 0; channel < s.out_channels; ++channel) {
      const double dy = a.dy[pixel * s.out_channels + channel];
      for_each_term(s, output, channel, [&](int64_t x, int64_t weight) {
        if (a.dx) dx[x] += dy * a.weight.as<T>()[weight];
        if (a.dweight) dweight[weight] += dy * a.x.as<T>()[x];
      });
    }
  }
  cast(context, {dx.data(), DType::f64}, a.dx, x_size);
  cast(context, {dweight.data(), DType::f64}, a.dweight, weight_size);
}

// A 1x1 convolution of channels-last images is a GEMM on the arrays in place.
void pointwise_forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const int64_t in = s.in_channels;
  gemm(context,
       {1, s.in_pixels(), s.out_channels, in, {a.x, 0, in, 1}, {a.weight, 0, 1, in}, a.y, a.bias});
}

void pointwise_backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t in = s.in_channels;
  const int64_t out = s.out_channels;
  const auto run = [&](Gemm problem, bool accumulate) {
    problem.accumulate = accumulate;
    if (problem.out) gemm(context, problem);
  };
  run({1, out, in, s.in_pixels(), {a.dy, 0, 1, out}, {a.x, 0, in, 1}, a.dweight},
      a.accumulate_dweight);
  run({1, s.in_pixels(), in, out, {a.dy, 0, out, 1}, {a.weight, 0, in, 1}, a.dx}, a.accumulate_dx);
}

bool is_pointwise(const ConvShape& s) {
  const auto fits = [](const Window& w) { return w.taps == 1 && w.stride == 1 && w.padding == 0; };
  return s.groups == 1 && fits(s.rows) && fits(s.columns);
}

// Its buffers hold every pixel that a window passes over, so no gap may be far wider than the
// image.
bool suits_depthwise(const ConvShape& s) {
  return s.groups > 1 && s.group_inputs() == 1 && s.group_outputs() == 1 &&
         std::max(s.columns.stride, s.columns.dilation) <= s.columns.in + 64;
}

bool suits_winograd(const ConvShape& s) {
  const auto fits = [](const Window& w) {
    return w.taps == 3 && w.stride == 1 && w.dilation == 1 && w.padding <= 2 && w.out() >= 3;
  };
  if (s.groups != 1 || !fits(s.rows) || !fits(s.columns)) return false;
  // The transforms must be amortised: a tile's over enough channels, and a filter's over enough
  // tiles.
  const int64_t channels = std::min(s.in_channels, s.out_channels);
  const int64_t tiles = s.batch * divide_up(s.rows.out(), 4) * divide_up(s.columns.out(), 4);
  return channels >= 8 && (tiles >= 16 || 4 * tiles >= channels);
}

bool is_fast(const Context& context, const ConvShape& s) {
  return context.uses_simd(DType::f32) && s.batch > 0;
}

ConvMethod choose_method(const Context& context, const ConvShape& s) {
  if (!is_fast(context, s)) return {reference_forward<float>, reference_backward<float>};
  if (suits_depthwise(s)) return depthwise_conv(context);
  if (is_pointwise(s)) return {pointwise_forward, pointwise_backward};
  return suits_winograd(s) ? winograd_conv(context) : im2col_conv(context);
}

bool uses_onednn(const Context& context, const ConvShape& s) {
  return context.backend == Backend::onednn && s.batch > 0 &&
         context.arithmetic != Arithmetic::int12;
}

// The types in which a kernel takes images. With `keeps_bf16` it takes those in place too.
struct ImageTypes {
  DType operand = DType::f32;
  bool keeps_bf16 = false;

  DType read(Source x) const { return keeps_bf16 && x.dtype == DType::bf16 ? x.dtype : operand; }
  DType written(Source y) const { return keeps_bf16 ? read(y) : DType::f32; }
};

// These two convert what a kernel can't take, and return whether `run` took the case.
template <class Run>
bool forward_in(ImageTypes types, const Context& context, const ConvShape& s, const ConvForward& a,
                const Run& run) {
  const Converted x(context, types.read(a.x), a.x, s.in_pixels() * s.in_channels);
  const Converted weight(context, DType::f32, a.weight, s.out_channels * s.filter_size());
  const Converted bias(context, DType::f32, a.bias, s.out_channels);
  const Converted y(context, types.written(a.y), a.y, s.out_pixels() * s.out_channels, false);
  if (!run(context, s, ConvForward{x.array(), weight.array(), bias.array(), y.array()}))
    return false;
  y.write_back();
  return true;
}

template <class Run>
bool backward_in(ImageTypes types, const Context& context, const ConvShape& s,
                 const ConvBackward& a, const Run& run) {
  const int64_t x_size = s.in_pixels() * s.in_channels;
  const int64_t weight_size = s.out_channels * s.filter_size();
  const Converted x(context, types.read(a.x), a.x, x_size);
  const Converted weight(context, DType::f32, a.weight, weight_size);
  const Converted dy(context, types.read(a.dy), a.dy, s.out_pixels() * s.out_channels);
  const Converted dx(context, types.written(a.dx), a.dx, x_size, a.accumulate_dx);
  const Converted dweight(context, DType::f32, a.dweight, weight_size, a.accumulate_dweight);
  if (!run(context, s,
           ConvBackward{x.array(), weight.array(), dy.array(), dx.array(), dweight.array(),
                        a.accumulate_dweight, a.accumulate_dx}))
    return false;
  dx.write_back();
  dweight.write_back();
  return true;
}

}  // namespace

void conv_forward(const Context& context, const ConvShape& s, const ConvForward& arrays) {
  if (context.is_gpu()) return cuda::conv_forward(context, s, arrays);
  if (arrays.y.dtype == DType::f64) return reference_forward<double>(context, s, arrays);
  if (uses_onednn(context, s) &&
      forward_in({onednn::operand_type(context)}, context, s, arrays, onednn::conv_forward))
    return;
  forward_in({.keeps_bf16 = is_fast(context, s)}, context, s, arrays, [&](const auto&... call) {
    choose_method(context, s).forward(call...);
    return true;
  });
}

void conv_backward(const Context& context, const ConvShape& s, const ConvBackward& arrays) {
  if (context.is_gpu()) return cuda::conv_backward(context, s, arrays);
  if (arrays.dy.dtype == DType::f64) return reference_backward<double>(context, s, arrays);
  if (uses_onednn(context, s) &&
      backward_in({onednn::operand_type(context)}, context, s, arrays, onednn::conv_backward))
    return;
  backward_in({.keeps_bf16 = is_fast(context, s)}, context, s, arrays, [&](const auto&... call) {
    choose_method(context, s).backward(call...);
    return true;
  });
}

}  // namespace stretto::kernels
