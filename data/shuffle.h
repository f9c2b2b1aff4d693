#pragma once

#include <bit>

#include "stretto/tensor/random.h"

namespace stretto::detail {

// The integers below `count` in a random order. A corpus can have billions of samples, so a long
// order is not stored: a Feistel network computes each entry.
class Shuffle {
 public:
  Shuffle(std::uint64_t key, int64_t count) : key_(key), count_(count) {
    if (count <= kMostStored) stored_ = RandomStream(key).permutation(count);
  }

  int64_t operator[](int64_t place) const {
    if (!stored_.empty()) return stored_[place];
    std::uint64_t value = place;
    do value = permuted(value);
    while (value >= count_);
    return static_cast<int64_t>(value);
  }

 private:
  static constexpr int64_t kMostStored = 1 << 20;
  static constexpr int kRounds = 6;

  // One to one on the least power of 4 that holds `count_`.
  std::uint64_t permuted(std::uint64_t value) const {
    const auto half = static_cast<unsigned>(std::bit_width(count_ - 1) + 1) / 2;
    const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
    for (int round = 0; round < kRounds; ++round) {
      const std::uint64_t low = value & mask;
      value = low << half | ((value >> half ^ mix_key(key_ + round, low)) & mask);
    }
    return value;
  }

  std::uint64_t key_;
  std::uint64_t count_;
  std::vector<int64_t> stored_;
};

}  // namespace stretto::detail
