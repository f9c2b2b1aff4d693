// Counter-based random numbers (Philox4x32-10): a draw is a pure function of its coordinates.
#pragma once

#include <array>

#include "kernels/context.h"

namespace stretto::kernels {

// Elements 4 * block to 4 * block + 3 of a sample.
std::array<std::uint32_t, 4> random_words(std::uint64_t key, std::uint64_t sample,
                                          std::uint64_t block);

// Fills out[samples][size] with multiples of 2^-24 in [0, 1), the same on every back end.
void random_uniform(const Context& context, std::uint64_t key, int64_t first_sample,
                    int64_t samples, int64_t size, float* out);

}  // namespace stretto::kernels
