#pragma once

#include <string_view>

#include "stretto/tensor/factories.h"

namespace stretto {

// Each of these takes one key from `scope().random`, and gives the same values on any back end.

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// As `rand`, but row i depends only on that sample's place in the whole batch, so that
/// microbatches see the numbers that the whole batch would.
Tensor rand_per_sample(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Integers from `low` up to, but without, `high`.
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
/// The integers below `count`, shuffled.
Tensor randperm(int64_t count, const TensorOptions& options = {});
/// These three are keyed by sample, as `rand_per_sample` does, so they suit noise in a model.
inline Tensor rand_like(const Tensor& like) {
  return rand_per_sample(like.shape(), options_of(like));
}
Tensor randn_like(const Tensor& like);  ///< The same, but standard normal.
/// 1 with each element's probability, else 0.
Tensor bernoulli(const Tensor& probabilities);

/// Derives an independent key from a key and a number or a name.
std::uint64_t mix_key(std::uint64_t key, std::uint64_t value);
std::uint64_t mix_key(std::uint64_t key, std::string_view name);

/// Single random numbers on the host: a pure function of the key and of how many came before.
class RandomStream {
 public:
  explicit RandomStream(std::uint64_t key) : RandomStream(key, key % 2 == 1) {}
  RandomStream(std::uint64_t key, bool alternating) : key_(key), alternating_(alternating) {}

  /// A fair coin. For a sample that a loader reads, it is the opposite in each next epoch.
  bool alternating() const { return alternating_; }
  std::uint64_t bits();  ///< The next random bits.
  /// Uniform in [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  /// From `low` up to, but without, `high`.
  int64_t integer(int64_t low, int64_t high);
  /// The integers below `count`, shuffled.
  std::vector<int64_t> permutation(int64_t count);

 private:
  std::uint64_t key_;
  std::uint64_t drawn_ = 0;
  bool alternating_;
};

}  // namespace stretto
