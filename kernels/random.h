// Counter-based random numbers (Philox4x32-10): each is a pure function of its coordinates.
#pragma once

#include <array>

#include "stretto/kernels/context.h"

namespace stretto::kernels {

inline constexpr std::array<std::uint32_t, 2> kPhiloxFactors = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<std::uint32_t, 2> kPhiloxKeySteps = {0x9E3779B9, 0xBB67AE85};

// Elements 4 * block to 4 * block + 3 of a sample.
std::array<std::uint32_t, 4> random_words(std::uint64_t key, std::uint64_t sample,
                                          std::uint64_t block);

// Fills out[samples][size] with multiples of 2^-24 in [0, 1), the same on every back end.
void random_uniform(const Context& context, std::uint64_t key, int64_t first_sample,
                    int64_t samples, int64_t size, float* out);

// For CPU kernels that generate on the fly: `count` of a sample's values, from its element `start`.
void fill_uniform(const Context& context, std::uint64_t key, int64_t sample, int64_t start,
                  int64_t count, float* out);

// Drops the values whose random numbers are below p.
struct DropoutMask {
  double p = 0;
  std::uint64_t key = 0;
  int64_t first_sample = 0;

  double gain() const { return p < 1 ? 1 / (1 - p) : 0; }
  bool drops(float random) const { return random < static_cast<float>(p); }
  // With p = 0 nothing is written, since no number would drop a value.
  void fill_random(const Context& context, int64_t sample, int64_t start, int64_t count,
                   float* out) const {
    if (p > 0) fill_uniform(context, key, first_sample + sample, start, count, out);
  }
};

}  // namespace stretto::kernels
