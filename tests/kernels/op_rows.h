// What the files of the op table share.
#pragma once

#include "tests/kernels/op_table.h"

namespace stretto::testing {

using Rows = std::vector<OpRow>;

inline Input real(const Shape& shape, double low = -2, double high = 2) {
  return {shape, DType::f64, low, high};
}
inline Input positive(const Shape& shape) { return real(shape, 0.3, 2); }
inline Input unit(const Shape& shape) { return real(shape, 0.05, 0.95); }
inline Input integer(const Shape& shape, double low, double high, DType dtype = DType::i64) {
  return {shape, dtype, low, high};
}
inline Input mask(const Shape& shape) { return integer(shape, 0, 2, DType::boolean); }

// Empty, a single value, and sizes that leave ragged tails for every vector width.
inline InputSets each(double low = -2, double high = 2) {
  return {{real({0, 3}, low, high)}, {real({}, low, high)}, {real({3, 5, 37}, low, high)}};
}

inline InputSets pairs(double low = -2, double high = 2) {
  const auto of = [=](const Shape& a, const Shape& b) {
    return std::vector{real(a, low, high), real(b, low, high)};
  };
  return {of({0, 3}, {3}), of({}, {17}), of({3, 1, 19}, {5, 1}), of({2, 7, 41}, {2, 7, 41})};
}

inline InputSets operator+(InputSets a, const InputSets& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Rows composed_rows();
Rows signal_rows();

}  // namespace stretto::testing
