// Average pooling of channels-last images, with a sliding window or an adaptive one.
//
// Each SIMD lane takes a channel, so there is no blocking: a pixel's channels are contiguous. In
// the forward pass, threads divide the output pixels. Windows may overlap, so in the backward pass
// they divide the images, and no two threads add to the same value.
//
// Read reference::forward first, and AverageBox in kernels/pool.h, which finds each window.
#include "build_config.h"
#include "kernels/cuda/cuda.h"
#include "kernels/pool.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/average_pool.cpp"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void forward_pixel(const AveragePool& p, int64_t pixel, const T* x, T* y) {
  const AverageBox box(p, pixel);
  for_each_vector(p.channels, [&](int64_t c, auto lanes) {
    Vec sum(0);
    box.for_each_input([&](int64_t input) { sum += load(x + input * p.channels + c, lanes); });
    store(sum / Vec(box.area), y + pixel * p.channels + c, lanes);
  });
}

template <class T>
void backward_pixel(const AveragePool& p, int64_t pixel, const T* dy, T* dx) {
  const AverageBox box(p, pixel);
  for_each_vector(p.channels, [&](int64_t c, auto lanes) {
    const Vec part = load(dy + pixel * p.channels + c, lanes) / Vec(box.area);
    box.for_each_input([&](int64_t input) {
      T* to = dx + input * p.channels + c;
      store(load(to, lanes) + part, to, lanes);
    });
  });
}

void forward(const Context& context, const AveragePool& p, Source x, Target y) {
  with_simd_type(x.dtype, [&]<class T>(T) {
    parallel_for(context, p.batch * p.outputs(), AverageBox(p, 0).area * p.channels,
                 [&](Range pixels) {
                   for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel)
                     forward_pixel(p, pixel, x.as<T>(), y.as<T>());
                 });
  });
}

void backward(const Context& context, const AveragePool& p, Source dy, Target dx) {
  with_simd_type(dy.dtype, [&]<class T>(T) {
    parallel_for(context, p.batch, p.image_size(), [&](Range images) {
      for (int64_t image = images.begin; image < images.end; ++image) {
        std::fill_n(dx.as<T>() + image * p.image_size(), p.image_size(), T{});
        for (int64_t i = 0; i < p.outputs(); ++i)
          backward_pixel(p, image * p.outputs() + i, dy.as<T>(), dx.as<T>());
      }
    });
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace reference {
namespace {

void forward(const AveragePool& p, Source x, Target y) {
  for (int64_t i = 0; i < p.batch * p.outputs() * p.channels; ++i) {
    const AverageBox box(p, i / p.channels);
    double sum = 0;
    box.for_each_input([&](int64_t input) { sum += x[input * p.channels + i % p.channels]; });
    y.set(i, sum / static_cast<double>(box.area));
  }
}

void backward(const AveragePool& p, Source dy, Target dx) {
  for (int64_t i = 0; i < p.batch * p.image_size(); ++i) dx.set(i, 0);
  for (int64_t i = 0; i < p.batch * p.outputs() * p.channels; ++i) {
    const AverageBox box(p, i / p.channels);
    box.for_each_input([&](int64_t input) {
      const int64_t to = input * p.channels + i % p.channels;
      dx.set(to, dx[to] + dy[i] / static_cast<double>(box.area));
    });
  }
}

}  // namespace
}  // namespace reference

void average_pool_forward(const Context& context, const AveragePool& pool, Source x, Target y) {
  if (context.is_gpu()) return cuda::average_pool_forward(context, pool, x, y);
  if (!context.uses_simd(x.dtype)) return reference::forward(pool, x, y);
  STRETTO_SIMD(context, forward)(context, pool, x, y);
}

void average_pool_backward(const Context& context, const AveragePool& pool, Source dy, Target dx) {
  if (context.is_gpu()) return cuda::average_pool_backward(context, pool, dy, dx);
  if (!context.uses_simd(dy.dtype)) return reference::backward(pool, dy, dx);
  STRETTO_SIMD(context, backward)(context, pool, dy, dx);
}

}  // namespace stretto::kernels
#endif
