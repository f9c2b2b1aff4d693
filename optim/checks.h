#pragma once

#include <array>
#include <cmath>

#include "base/format.h"

namespace stretto::optim::detail {

inline double not_negative(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value)))
    fail<ValueError>("{} must be a finite number, and not negative; got {}.", name, value);
  return value;
}

inline double below_one(const char* name, double value) {
  if (!(value >= 0 && value < 1))
    fail<ValueError>("{} must be at least 0 and below 1; got {}.", name, value);
  return value;
}

inline std::array<double, 2> checked_betas(std::array<double, 2> betas) {
  return {below_one("each of betas", betas[0]), below_one("each of betas", betas[1])};
}

}  // namespace stretto::optim::detail
