#pragma once

#include "kernels/cpu/caches.h"
#include "stretto/kernels/array.h"

namespace stretto::kernels {

// Asks for the next block of a matrix a few cache lines at a time, so that it arrives while the
// block before is being multiplied.
class Lookahead {
 public:
  Lookahead() = default;
  // `runs` stretches of `length` values, `stride` apart, over so many calls of `step`.
  Lookahead(const float* data, int64_t runs, int64_t length, int64_t stride, int64_t steps)
      : run_(data),
        runs_(length == stride ? 1 : runs),
        length_(length == stride ? runs * length : length),
        stride_(stride),
        lines_in_step_(divide_up(runs_ * divide_up(length_, kLine), steps)) {}

  [[gnu::always_inline]] void step() {
    for (int64_t lines = lines_in_step_; lines > 0 && runs_ > 0; --lines) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += kLine;
      if (offset_ < length_) continue;
      offset_ = 0;
      run_ += stride_;
      --runs_;
    }
  }

 private:
  const float* run_ = nullptr;
  int64_t runs_ = 0;
  int64_t length_ = 0;
  int64_t stride_ = 0;
  int64_t lines_in_step_ = 0;
  int64_t offset_ = 0;
};

// What a product's operands will need next.
struct NextBlocks {
  Lookahead left;
  Lookahead right;
};

}  // namespace stretto::kernels
