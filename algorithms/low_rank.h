#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// Matrices [rows, rank] and [rank, columns] of equal scale, whose product is the truncated SVD.
std::pair<Tensor, Tensor> low_rank_factors(const Tensor& matrix, int64_t rank);

}  // namespace stretto::detail
