#include "stretto/base/shape.h"

#include <algorithm>

#include "base/format.h"

namespace stretto {

Shape Shape::filled(int64_t rank, int64_t value) {
  Shape shape;
  while (shape.size() < rank) shape.push_back(value);
  return shape;
}

int64_t Shape::numel() const {
  // Zeros are left out of the product, so that the strides of an empty tensor can't overflow.
  constexpr int64_t kMaxElements = int64_t{1} << 59;  // their bytes must fit too
  int64_t count = 1;
  bool has_zero = false;
  for (const int64_t size : *this) {
    if (size < 0) fail<ShapeError>("sizes must not be negative; got {}.", *this);
    has_zero |= size == 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMaxElements)) {
      fail<ShapeError>("shape {} has more than 2^59 elements.", *this);
    }
  }
  return has_zero ? 0 : count;
}

void Shape::insert(int64_t dim, int64_t value) {
  if (rank_ == kMaxRank) {
    fail<ShapeError>("a tensor has at most {} dimensions. Merge some with reshape.", kMaxRank);
  }
  for (int64_t i = rank_++; i > dim; --i) values_[i] = values_[i - 1];
  values_[dim] = value;
}

void Shape::erase(int64_t dim) {
  std::copy(begin() + dim + 1, end(), begin() + dim);
  --rank_;
}

Shape Shape::slice(int64_t first, int64_t last) const {
  return Shape(std::span(begin() + first, begin() + last));
}

Shape Shape::permuted(const Shape& order) const {
  Shape result = order;
  for (int64_t& value : result) value = values_[value];
  return result;
}

Shape Shape::descending_order() const {
  Shape order;
  for (int64_t dim = 0; dim < rank_; ++dim) {
    int64_t place = dim;
    while (place > 0 && values_[order[place - 1]] < values_[dim]) --place;
    order.insert(place, dim);
  }
  return order;
}

bool Shape::operator==(const Shape& other) const {
  return std::equal(begin(), end(), other.begin(), other.end());
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + join(sizes) + "]";
}

std::string to_string(Size2d size) { return formatted("{}x{}", size.height, size.width); }

}  // namespace stretto
