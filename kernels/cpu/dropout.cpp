// Dropout (Srivastava et al., 2014), fused with a residual sum and optionally with layer norm.
//
// The mask is never stored. Its random numbers are a pure function of the key, the sample and the
// position (random.cpp), so they are generated 1024 at a time on the stack, and the backward pass
// generates the same ones again. Threads divide the values. residual_layer_norm divides the rows
// instead, and normalises each block of about 4096 values while it is still in cache.
//
// Read reference_drop_values first, then drop_range.
#include "kernels/dropout.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/dropout.cpp"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

void drop_values(const DropoutSum& s, int64_t first, int64_t count, const float* random) {
  with_simd_type(s.y.dtype, [&]<class T>(T) {
    const Vec p(s.mask.p);
    const Vec gain(s.mask.gain());
    const T* x = s.x.as<T>() + first;
    const T* residual = s.residual ? s.residual.as<T>() + first : nullptr;
    T* y = s.y.as<T>() + first;
    for_each_vector(count, [&](int64_t i, auto lanes) {
      const Vec kept = select(load(random + i) < p, Vec(0), load(x + i, lanes) * gain);
      store(residual ? kept + load(residual + i, lanes) : kept, y + i, lanes);
    });
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

constexpr int64_t kBlock = 1024;

void reference_drop_values(const DropoutSum& s, int64_t first, int64_t count, const float* random) {
  for (int64_t i = first; i < first + count; ++i) {
    const double kept = s.mask.drops(random[i - first]) ? 0 : s.x[i] * s.mask.gain();
    s.y.set(i, kept + (s.residual ? s.residual[i] : 0));
  }
}

// Handles the values from `begin` up to `end`, in blocks that never cross from one sample to the
// next.
void drop_range(const Context& context, const DropoutSum& s, int64_t begin, int64_t end) {
  const auto apply =
      context.uses_simd(s.y.dtype) ? STRETTO_SIMD(context, drop_values) : reference_drop_values;
  std::array<float, kBlock> random{};
  while (begin < end) {
    const int64_t sample = s.samples.sample_of(begin / s.columns);
    const int64_t sample_end = s.samples.starts[sample + 1] * s.columns;
    const int64_t count = std::min({kBlock, end - begin, sample_end - begin});
    s.mask.fill_random(context, sample, begin - s.samples.starts[sample] * s.columns, count,
                       random.data());
    apply(s, begin, count, random.data());
    begin += count;
  }
}

}  // namespace

void dropout(const Context& context, const DropoutSum& sum) {
  if (context.is_gpu()) return cuda::dropout(context, sum);
  parallel_for(context, sum.samples.rows() * sum.columns, 4,
               [&](Range values) { drop_range(context, sum, values.begin, values.end); });
}

void residual_layer_norm(const Context& context, const DropoutSum& sum, const LayerNorm& norm,
                         Source bias, double eps, Target y) {
  if (context.is_gpu()) return cuda::residual_layer_norm(context, sum, norm, bias, eps, y);
  Context one_thread = context;
  one_thread.threads = 1;
  const int64_t block_rows = divide_up(4 * kBlock, std::max<int64_t>(norm.columns, 1));
  parallel_for(context, norm.rows, 5 * norm.columns, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; row += block_rows) {
      const int64_t count = std::min(block_rows, rows.end - row);
      const int64_t first = row * norm.columns;
      drop_range(one_thread, sum, first, first + count * norm.columns);
      layer_norm_forward(one_thread,
                         {count, norm.columns, norm.x + first, norm.weight, norm.mean + row,
                          norm.inverse_deviation + row},
                         bias, eps, y + first);
    }
  });
}

}  // namespace stretto::kernels
#endif
