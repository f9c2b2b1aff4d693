// Two ways to move memory that several SIMD kernels share.
#if defined(STRETTO_MEMORY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_MEMORY_INL
#undef STRETTO_MEMORY_INL
#else
#define STRETTO_MEMORY_INL
#endif

#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// An inline memcpy. Short rows are copied so often that the call would cost more than the copy.
HWY_INLINE void copy_row(const float* from, float* to, int64_t count) {
  if (count < kLanes) {
    if (count >= 4) {
      for (int64_t i = 0; i + 4 < count; i += 4) std::memcpy(to + i, from + i, 4 * sizeof(float));
      std::memcpy(to + count - 4, from + count - 4, 4 * sizeof(float));
    } else if (count > 0) {
      for (const int64_t i : {int64_t{0}, count / 2, count - 1}) to[i] = from[i];
    }
    return;
  }
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(load(from + i), to + i);
  store(load(from + count - kLanes), to + count - kLanes);  // the tail overlaps what came before
}

HWY_INLINE void copy_row(const BFloat16* from, float* to, int64_t count) {
  for_each_vector(count,
                  [&](int64_t i, auto lanes) { store(load(from + i, lanes), to + i, lanes); });
}

// Loads a vector and prefetches the one `ahead` elements later, for access patterns that the
// hardware prefetcher doesn't follow.
template <class T, class Lanes>
HWY_INLINE Vec load_and_prefetch(const T* from, int64_t ahead, Lanes lanes) {
  __builtin_prefetch(from + ahead, 0, 2);
  return load(from, lanes);
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
