// Measures the processor's peak arithmetic, against which benchmarks judge the other kernels.
//
// Every thread runs 12 independent chains of FMAs in registers, and touches no memory. One chain
// would wait for its own last result at each step; twelve keep the FMA units full.
#include "kernels/fma_peak.h"

#include "build_config.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/fma_peak.cpp"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int kChains = 12;  // enough to hide the instruction's latency

double spin(const Context& context, int64_t rounds) {
  parallel_for(context, context.threads, kMinWorkPerThread, [&](Range /*range*/) {
    volatile float opaque = 0.5F;
    const Vec half(+opaque);
    Vec chains[kChains];
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) chains[i] = Vec(i);
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vec& chain : chains) chain = fma(half, half, chain);
    }
#pragma GCC unroll 12
    for (const Vec& chain : chains) opaque = sum_lanes(chain);
  });
  return static_cast<double>(2 * kLanes * kChains * rounds * context.threads);
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

double spin_multiply_adds(const Context& context, int64_t rounds) {
  if (!context.uses_simd(DType::f32)) throw ValueError("the FMA peak needs a SIMD back end.");
  return STRETTO_SIMD(context, spin)(context, rounds);
}

}  // namespace stretto::kernels
#endif
