#pragma once

#include "stretto/autograd/ops.h"
#include "stretto/nn/losses.h"

namespace stretto::detail {

inline Tensor reduced(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return terms;
  if (reduction == Reduction::sum || terms.numel() == 0 || terms.dim() == 0) return sum(terms);
  return reduction == Reduction::batchmean ? sum(terms) / terms.size(0) : mean(terms);
}

}  // namespace stretto::detail
