#pragma once

#include <cmath>

#include "base/format.h"
#include "stretto/base/fields.h"

namespace stretto::optim::detail {

inline double not_negative(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value)))
    fail<ValueError>("{} must be a finite number, and not negative; got {}.", name, value);
  return value;
}

// The options that Adam and its kin share.
template <class Options>
void add_adam_fields(Options& o, Fields& list, const char* rate_help = "the learning rate") {
  list.add("lr", o.lr, rate_help).at_least(0);
  list.add("betas", o.betas, "how slowly the two moments move").at_least(0).below(1);
  list.add("eps", o.eps, "added to the root of the second moment").at_least(0);
}

}  // namespace stretto::optim::detail
