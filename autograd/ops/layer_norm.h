// Norms whose result only products read, as in a pre-norm transformer. A GPU writes that result in
// the 16 bits that they multiply, and no f32 copy.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// Over the last dimension.
struct RowNorm {
  bool is_rms;
  int64_t size;
  Tensor weight;
  Tensor bias;
  double eps;
};

Tensor norm_for_products(const Tensor& x, const RowNorm& arguments);
// residual + dropout(branch, p), and its norm, in one pass.
std::pair<Tensor, Tensor> add_and_norm_for_products(const Tensor& residual, const Tensor& branch,
                                                    double p, const RowNorm& arguments);

}  // namespace stretto::detail
