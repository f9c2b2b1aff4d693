// Resampling along one axis: each output is a weighted sum of a few inputs, as a table lists them.
//
// That is a sparse matrix, in compressed sparse row (CSR) form, times a dense one. Resizing an
// image is two such passes, one for each side; autograd/ops/resampling.cpp builds the tables. SIMD
// lanes run along `inner`, which is contiguous, and threads divide the output rows.
//
// Read reference_resample first: it defines the result.
#include "kernels/resample.h"

#include "build_config.h"
#include "kernels/cpu/converted.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/resample.cpp"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// Partial loads and stores are slow, and a row may be only a pixel's three colours. So a row's tail
// is computed as a whole vector: the extra lanes spill into later rows, which then overwrite them.
// Only near the end of x, or of this thread's range, must the tail be exact.
template <class T>
void resample_rows(const T* x, Axis axis, const TapTable& taps, float* y, Range rows) {
  const int64_t block_size = axis.size * axis.inner;
  int64_t block = rows.begin / taps.outputs;
  int64_t output = rows.begin % taps.outputs;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto sum_taps = [&](int64_t i, auto lanes) {
      Vec sum(0);
      for (int64_t t = taps.starts[output]; t < taps.starts[output + 1]; ++t) {
        sum = fma(Vec(taps.weights.as<float>()[t]),
                  load(x + block * block_size + taps.sources[t] * axis.inner + i, lanes), sum);
      }
      store(sum, y + row * axis.inner + i, lanes);
    };
    const bool has_room = (rows.end - row - 1) * axis.inner >= kLanes &&
                          (axis.outer - block - 1) * block_size >= kLanes;
    for_each_vector(has_room ? round_up(axis.inner, kLanes) : axis.inner, sum_taps);
    if (++output == taps.outputs) {
      output = 0;
      ++block;
    }
  }
}

void resample(const Context& context, Source x, Axis axis, const TapTable& taps, Target y) {
  parallel_for(context, axis.outer * taps.outputs, std::max(axis.inner, kLanes), [&](Range rows) {
    if (x.dtype == DType::u8) resample_rows(x.as<std::uint8_t>(), axis, taps, y.as<float>(), rows);
    else resample_rows(x.as<float>(), axis, taps, y.as<float>(), rows);
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

void reference_resample(Source x, Axis axis, const TapTable& taps, Target y) {
  for (int64_t i = 0; i < axis.outer * taps.outputs * axis.inner; ++i) {
    const int64_t output = i / axis.inner % taps.outputs;
    const int64_t first = i / axis.inner / taps.outputs * axis.size * axis.inner + i % axis.inner;
    double sum = 0;
    for (int64_t t = taps.starts[output]; t < taps.starts[output + 1]; ++t)
      sum += taps.weights[t] * x[first + taps.sources[t] * axis.inner];
    y.set(i, sum);
  }
}

}  // namespace

void resample(const Context& context, Source x, Axis axis, const TapTable& taps, Target y) {
  if (context.is_gpu()) return cuda::resample(context, x, axis, taps, y);
  if (!context.uses_simd(y.dtype)) return reference_resample(x, axis, taps, y);
  const bool is_bytes = x.dtype == DType::u8;
  const Converted from(context, DType::f32, is_bytes ? Source() : x,
                       axis.outer * axis.size * axis.inner);
  const Converted to(context, DType::f32, y, axis.outer * taps.outputs * axis.inner, false);
  STRETTO_SIMD(context, resample)(context, is_bytes ? x : Source(from.array()), axis, taps,
                                  to.array());
  to.write_back();
}

}  // namespace stretto::kernels
#endif
