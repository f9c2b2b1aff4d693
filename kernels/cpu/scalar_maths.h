// The element-wise formulas on single numbers, for the reference loops.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/elementwise.h"
#include "stretto/base/error.h"

namespace stretto::kernels::reference {

// NOLINTBEGIN(misc-unused-using-decls): the formulas find their primitives here.
using std::abs, std::atan2, std::cos, std::erf, std::exp, std::expm1, std::floor, std::fmod,
    std::log, std::log1p, std::pow, std::sin, std::sqrt, std::tanh;
// NOLINTEND(misc-unused-using-decls)

template <class V>
V select(bool condition, V a, V b) {
  return condition ? a : b;
}
template <class V>
bool is_nan(V x) {
  return std::isnan(x);
}
inline double fma(double a, double b, double c) { return a * b + c; }
inline double round(double x) { return std::nearbyint(x); }  // halves go to even, as in PyTorch

#include "kernels/formulas-inl.h"

}  // namespace stretto::kernels::reference
