// Max pooling of channels-last images.
//
// Each SIMD lane takes a channel. The forward pass records which tap of the window held each
// maximum (the argmax) in one byte, so the backward pass needs neither the input nor the output.
// Windows of more than 256 taps take the reference loops.
//
// In the forward pass, threads divide the output pixels. Windows may overlap, so in the backward
// pass they divide the images, and no two threads add to the same value.
//
// Read reference::forward first: it defines the result.
#include "build_config.h"
#include "kernels/cuda/cuda.h"
#include "kernels/pool.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/max_pool.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// The taps of one output that fall inside the image, listed once for all its channels.
struct Taps {
  std::array<int64_t, 256> offsets;
  std::array<float, 256> numbers;
  int count = 0;

  HWY_INLINE void list(const MaxPool& p, const PixelCursor& output) {
    count = 0;
    for_each_tap(p.rows, p.columns, output, [&](int64_t tap, int64_t pixel) {
      offsets[count] = pixel * p.channels;
      numbers[count++] = static_cast<float>(tap);
    });
  }
};

template <class T>
void forward_pixels(const MaxPool& p, Range pixels, const T* x, T* y, std::uint8_t* argmax) {
  PixelCursor output(p.rows.out(), p.columns.out(), pixels.begin);
  Taps taps;
  const int64_t below = p.rows.stride * p.columns.in * p.channels;  // to the next row's windows
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, output.advance()) {
    taps.list(p, output);
    for_each_vector(p.channels, [&](int64_t c, auto lanes) {
      Vec best = load_and_prefetch(x + taps.offsets[0] + c, below, lanes);
      Vec best_tap(taps.numbers[0]);
      for (int i = 1; i < taps.count; ++i) {
        const Vec value = load_and_prefetch(x + taps.offsets[i] + c, below, lanes);
        const Mask is_larger = hn::Or(best < value, is_nan(value));
        best = select(is_larger, value, best);
        best_tap = select(is_larger, Vec(taps.numbers[i]), best_tap);
      }
      store(best, y + pixel * p.channels + c, lanes);
      if (argmax) store(best_tap, argmax + pixel * p.channels + c, lanes);
    });
  }
}

template <class T>
void backward_image(const MaxPool& p, int64_t image, const T* dy, const std::uint8_t* argmax,
                    T* dx) {
  const int64_t outputs = p.rows.out() * p.columns.out();
  const int64_t image_size = p.rows.in * p.columns.in * p.channels;
  std::fill_n(dx + image * image_size, image_size, T{});
  PixelCursor output(p.rows.out(), p.columns.out(), image * outputs);
  Taps taps;
  for (int64_t pixel = image * outputs; pixel < (image + 1) * outputs; ++pixel, output.advance()) {
    taps.list(p, output);
    for_each_vector(p.channels, [&](int64_t c, auto lanes) {
      const Vec gradient = load(dy + pixel * p.channels + c, lanes);
      const Vec best_tap = load(argmax + pixel * p.channels + c, lanes);
      for (int i = 0; i < taps.count; ++i) {
        T* to = dx + taps.offsets[i] + c;
        store(load(to, lanes) + select(best_tap == Vec(taps.numbers[i]), gradient, Vec(0)), to,
              lanes);
      }
    });
  }
}

int64_t pixel_work(const MaxPool& p) { return p.rows.taps * p.columns.taps * p.channels; }

void forward(const Context& context, const MaxPool& p, Source x, Target y, Target argmax) {
  with_simd_type(x.dtype, [&]<class T>(T) {
    balanced_for(context, p.batch * p.rows.out() * p.columns.out(), pixel_work(p),
                 [&](Range pixels) {
                   forward_pixels(p, pixels, x.as<T>(), y.as<T>(), argmax.as<std::uint8_t>());
                 });
  });
}

void backward(const Context& context, const MaxPool& p, Source dy, Source argmax, Target dx) {
  with_simd_type(dy.dtype, [&]<class T>(T) {
    balanced_for(context, p.batch, p.rows.out() * p.columns.out() * pixel_work(p),
                 [&](Range images) {
                   for (int64_t image = images.begin; image < images.end; ++image)
                     backward_image(p, image, dy.as<T>(), argmax.as<std::uint8_t>(), dx.as<T>());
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

// Calls `visit(output offset, tap, input offset)` for every tap of every output value.
template <class Visit>
void for_each_candidate(const MaxPool& p, Visit visit) {
  for (int64_t i = 0; i < p.batch * p.rows.out() * p.columns.out() * p.channels; ++i) {
    const PixelCursor output(p.rows.out(), p.columns.out(), i / p.channels);
    for_each_tap(p.rows, p.columns, output, [&](int64_t tap, int64_t pixel) {
      visit(i, static_cast<double>(tap), pixel * p.channels + i % p.channels);
    });
  }
}

void forward(const MaxPool& p, Source x, Target y, Target argmax) {
  int64_t started = -1;
  for_each_candidate(p, [&](int64_t output, double tap, int64_t input) {
    if (started == output && !(y[output] < x[input] || std::isnan(x[input]))) return;
    started = output;
    y.set(output, x[input]);
    if (argmax) argmax.set(output, tap);
  });
}

void backward(const MaxPool& p, Source dy, Source argmax, Target dx) {
  for (int64_t i = 0; i < p.batch * p.rows.in * p.columns.in * p.channels; ++i) dx.set(i, 0);
  for_each_candidate(p, [&](int64_t output, double tap, int64_t input) {
    if (argmax[output] == tap) dx.set(input, dx[input] + dy[output]);
  });
}

}  // namespace
}  // namespace reference

void max_pool_forward(const Context& context, const MaxPool& pool, Source x, Target y,
                      Target argmax) {
  if (context.is_gpu()) return cuda::max_pool_forward(context, pool, x, y, argmax);
  if (!context.uses_simd(x.dtype) || pool.argmax_type() != DType::u8)
    return reference::forward(pool, x, y, argmax);
  STRETTO_SIMD(context, forward)(context, pool, x, y, argmax);
}

void max_pool_backward(const Context& context, const MaxPool& pool, Source dy, Source argmax,
                       Target dx) {
  if (context.is_gpu()) return cuda::max_pool_backward(context, pool, dy, argmax, dx);
  if (!context.uses_simd(dy.dtype) || pool.argmax_type() != DType::u8)
    return reference::backward(pool, dy, argmax, dx);
  STRETTO_SIMD(context, backward)(context, pool, dy, argmax, dx);
}

}  // namespace stretto::kernels
#endif
