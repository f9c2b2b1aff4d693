// Software prefetching for GEMM.
#pragma once

#include "kernels/cpu/caches.h"
#include "stretto/kernels/array.h"

namespace stretto::kernels {

// Prefetches the next block of a matrix into L2 a few cache lines at a time, so that it arrives
// while the current block is being multiplied.
class Prefetcher {
 public:
  Prefetcher() = default;
  // The block is `runs` contiguous runs of `length` bytes, `stride` apart. `steps` calls of `step`
  // will cover it.
  Prefetcher(const void* data, int64_t runs, int64_t length, int64_t stride, int64_t steps)
      : run_(static_cast<const char*>(data)),
        runs_(length == stride ? 1 : runs),
        length_(length == stride ? runs * length : length),
        stride_(stride),
        lines_in_step_(divide_up(runs_ * divide_up(length_, kCacheLineBytes), steps)) {}

  [[gnu::always_inline]] void step() {
    for (int64_t lines = lines_in_step_; lines > 0 && runs_ > 0; --lines) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += kCacheLineBytes;
      if (offset_ < length_) continue;
      offset_ = 0;
      run_ += stride_;
      --runs_;
    }
  }

 private:
  const char* run_ = nullptr;
  int64_t runs_ = 0;
  int64_t length_ = 0;
  int64_t stride_ = 0;
  int64_t lines_in_step_ = 0;
  int64_t offset_ = 0;
};

// The prefetchers for the next blocks of A and of B.
struct Prefetchers {
  Prefetcher a;
  Prefetcher b;
};

}  // namespace stretto::kernels
