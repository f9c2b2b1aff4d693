#pragma once

#include <cstdint>
#include <vector>

namespace stretto {

/// Sequences of different lengths, laid end to end as the rows of one tensor [tokens, ...].
///
/// While `scope().packing` holds one, attention stays inside each sequence, and dropout masks what
/// it would in the padded batch. Every other op treats tokens alike, so padding costs nothing.
class Packing {
 public:
  /// No packing: a tensor's first dimension is the sample.
  Packing() = default;
  explicit Packing(const std::vector<std::int64_t>& lengths);
  /// `count` sequences of one length.
  static Packing uniform(std::int64_t count, std::int64_t length) {
    return Packing(std::vector(count, length));
  }

  bool defined() const { return !starts_.empty(); }  ///< Whether it has any samples.
  /// The number of sequences.
  std::int64_t size() const { return defined() ? std::ssize(starts_) - 1 : 0; }
  std::int64_t tokens() const { return defined() ? starts_.back() : 0; }  ///< Of all the samples.
  /// One sample's tokens.
  std::int64_t length(std::int64_t sequence) const {
    return starts_[sequence + 1] - starts_[sequence];
  }
  /// The first row of each sequence, and then the number of rows.
  const std::vector<std::int64_t>& starts() const { return starts_; }

 private:
  std::vector<std::int64_t> starts_;
};

}  // namespace stretto
