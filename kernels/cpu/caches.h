// The cache sizes that GEMM and Winograd choose their blocks by.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace stretto::kernels {

inline constexpr std::int64_t kCacheLine = 16;  // floats in a cache line
inline constexpr std::int64_t kCacheLineBytes = kCacheLine * sizeof(float);

// One core's data caches, in bytes. The defaults apply where the system doesn't report them.
struct Caches {
  std::int64_t l1 = 32 << 10;
  std::int64_t l2 = 512 << 10;
};

inline const Caches& caches() {
  static const Caches known = [] {
#ifdef _SC_LEVEL1_DCACHE_SIZE
    const Caches reported{sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
    if (reported.l1 > 0 && reported.l2 > 0) return reported;
#endif
    return Caches();
  }();
  return known;
}

}  // namespace stretto::kernels
