#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace stretto {

using std::int64_t;

/// Sizes or strides, one for each dimension, held without allocating.
class Shape {
 public:
  static constexpr int64_t kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.end())) {}
  explicit Shape(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  /// `rank` copies of `value`.
  static Shape filled(int64_t rank, int64_t value);

  int64_t size() const { return rank_; }     ///< The rank.
  bool empty() const { return rank_ == 0; }  ///< Whether that is 0.
  /// The product of the sizes. Throws if one is negative or the product overflows.
  int64_t numel() const;

  int64_t& operator[](int64_t dim) { return values_[dim]; }
  int64_t operator[](int64_t dim) const { return values_[dim]; }
  int64_t back() const { return values_[rank_ - 1]; }  ///< The last size.
  int64_t* begin() { return values_.data(); }          ///< For range-based loops.
  int64_t* end() { return begin() + rank_; }           ///< Likewise.
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + rank_; }

  void push_back(int64_t value) { insert(rank_, value); }  ///< Adds a last dimension.
  void insert(int64_t dim, int64_t value);                 ///< Adds one before a position.
  void erase(int64_t dim);                                 ///< Removes one.
  /// The values from `first` up to, but without, `last`.
  Shape slice(int64_t first, int64_t last) const;
  /// The values at the positions in `order`.
  Shape permuted(const Shape& order) const;
  /// The positions, from that of the largest value to that of the smallest. Ties keep their order.
  Shape descending_order() const;

  bool operator==(const Shape& other) const;

 private:
  std::array<int64_t, kMaxRank> values_{};
  int64_t rank_ = 0;
};

/// "[2, 3]".
std::string to_string(const Shape& shape);

/// A height and a width; one number sets both.
struct Size2d {
  int64_t height;
  int64_t width;

  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  bool operator==(const Size2d&) const = default;
};

/// The three sides of a volume. One number stands for all.
struct Size3d {
  int64_t depth;
  int64_t height;
  int64_t width;

  Size3d(int64_t all) : depth(all), height(all), width(all) {}
  Size3d(int64_t slices, int64_t rows, int64_t columns)
      : depth(slices), height(rows), width(columns) {}
  Size2d plane() const { return {height, width}; }  ///< Without the depth.
  bool operator==(const Size3d&) const = default;
};

/// "3x3".
std::string to_string(Size2d size);

}  // namespace stretto
