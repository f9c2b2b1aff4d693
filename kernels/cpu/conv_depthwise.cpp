// Depthwise convolution. No sum runs over channels, so a matrix product would be one column wide;
// instead each lane takes a channel.
#include "kernels/cpu/conv_methods.h"
#include "kernels/cpu/targets.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

void transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
  }
}

// sums += a * b
HWY_INLINE void add_products(const float* a, const float* b, float* sums, int64_t count) {
  for_each_vector(count, [&](int64_t c, auto lanes) {
    store(fma(load(a + c, lanes), load(b + c, lanes), load(sums + c, lanes)), sums + c, lanes);
  });
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  const int64_t channels = s.in_channels;
  const Scratch<float> weights(context, s.taps() * channels);
  transpose(a.weight.as<float>(), channels, s.taps(), weights.data());
  parallel_for(context, s.out_pixels(), s.taps() * channels, [&](Share pixels) {
    PixelCursor output(s.rows.out(), s.columns.out(), pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, output.advance()) {
      float* y = a.y.as<float>() + pixel * channels;
      if (a.bias) copy_row(a.bias.as<float>(), y, channels);
      else std::fill_n(y, channels, 0.0F);
      for_each_tap(s.rows, s.columns, output, [&](int64_t tap, int64_t input) {
        add_products(a.x.as<float>() + input * channels, &weights[tap * channels], y, channels);
      });
    }
  });
}

void backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  const int64_t channels = s.in_channels;
  const int64_t size = s.taps() * channels;
  const int64_t outputs = s.rows.out() * s.columns.out();
  const int64_t image_size = s.rows.in * s.columns.in * channels;
  const int64_t workers = worker_count(context, s.batch, outputs * size);
  const Scratch<float> weights(context, size);
  const Scratch<float> sums(context, (workers + 1) * size);
  if (a.dx) transpose(a.weight.as<float>(), channels, s.taps(), weights.data());
  std::fill_n(sums.data(), workers * size, 0.0F);

  parallel_for(context, s.batch, outputs * size, [&](Share images) {
    if (a.dx)
      std::fill_n(a.dx.as<float>() + images.begin * image_size,
                  (images.end - images.begin) * image_size, 0.0F);
    PixelCursor output(s.rows.out(), s.columns.out(), images.begin * outputs);
    for (int64_t pixel = images.begin * outputs; pixel < images.end * outputs;
         ++pixel, output.advance()) {
      const float* dy = a.dy.as<float>() + pixel * channels;
      for_each_tap(s.rows, s.columns, output, [&](int64_t tap, int64_t input) {
        if (a.dx)
          add_products(dy, &weights[tap * channels], a.dx.as<float>() + input * channels, channels);
        if (a.dweight)
          add_products(dy, a.x.as<float>() + input * channels,
                       &sums[images.worker * size + tap * channels], channels);
      });
    }
  });
  if (!a.dweight) return;
  float* total = &sums[workers * size];
  sum_parts(sums.data(), workers, size, size, total, false);
  transpose(total, s.taps(), channels, weights.data());
  sum_parts(weights.data(), 1, 0, size, a.dweight.as<float>(), a.accumulate_dweight);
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
