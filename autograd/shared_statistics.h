#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// While this is in the scope, batch norm takes its statistics over several processes' samples.
struct SharedStatistics {
  std::function<void(const Tensor&)> sum;  // in place, of f64 on the host
  double weight = 1;  // 0 if this process's samples are here only so that it keeps in step
};

}  // namespace stretto::detail
