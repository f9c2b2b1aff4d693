#pragma once

#include <unistd.h>

#include <cstdint>

namespace stretto::kernels {

inline constexpr std::int64_t kLine = 16;  // floats in a cache line

// One core's data caches, in bytes. Where the system can't tell, they are the usual small ones.
struct Caches {
  std::int64_t first = 32 << 10;
  std::int64_t second = 512 << 10;
};

inline const Caches& caches() {
  static const Caches known = [] {
#ifdef _SC_LEVEL1_DCACHE_SIZE
    const Caches told{sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
    if (told.first > 0 && told.second > 0) return told;
#endif
    return Caches();
  }();
  return known;
}

}  // namespace stretto::kernels
