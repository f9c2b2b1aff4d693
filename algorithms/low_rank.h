#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// A symmetric matrix's eigenvalues in rising order, and its eigenvectors as rows, on the CPU.
std::pair<Tensor, Tensor> eigenpairs(const Tensor& symmetric);

// Matrices [rows, rank] and [rank, columns] of equal scale, whose product is the truncated SVD.
std::pair<Tensor, Tensor> low_rank_factors(const Tensor& matrix, int64_t rank);

}  // namespace stretto::detail
