// Which micro-kernel multiplies, and how its packed operands are laid out along K.
//
// A packed operand is a matrix of 32-bit words, typed as float. The micro-kernel takes one word of
// each line (a row of A, or a column of B) in each step:
//   f32     A word is one value.
//   bf16    A word is two neighbouring values, the first in its low half.
//   int12   The same, as 16-bit integers. Each block of 256 values is led by a word with its scale.
#pragma once

#include <algorithm>
#include <cmath>

#include "stretto/kernels/context.h"

namespace stretto::kernels {

inline constexpr int64_t kScaleBlock = 256;

// The largest integer in a block of `count` values, such that no sum of products overflows 32 bits.
// It is 2895 for a whole block, which is 12.5 bits with the sign, and more for a shorter one.
inline float largest_level(int64_t count) {
  return std::floor(std::sqrt(0x1p31F / static_cast<float>(round_up(count, 2)))) - 1;
}

struct Multiplier {
  Arithmetic arithmetic = Arithmetic::f32;
  bool dot_instructions = false;

  bool is_f32() const { return arithmetic == Arithmetic::f32; }
  // The words that hold a line of `k_size` values.
  int64_t steps(int64_t k_size) const {
    if (is_f32()) return k_size;
    return divide_up(k_size, 2) +
           (arithmetic == Arithmetic::int12 ? divide_up(k_size, kScaleBlock) : 0);
  }
  // A part of a packed line must start at a multiple of this.
  int64_t k_alignment() const { return is_f32() ? 1 : kScaleBlock; }
};

// The context's multiplier for A [m][k] times B [k][n]. If one side is short, converting the
// operands would cost more than it saves, so the product stays in f32.
inline Multiplier multiplier_for(const Context& context, int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kShortestSide = 24;
  if (std::min({m, n, k}) < kShortestSide) return {};
  return {context.arithmetic, context.dot_instructions};
}

}  // namespace stretto::kernels
