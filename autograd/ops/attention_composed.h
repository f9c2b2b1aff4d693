#pragma once

#include "stretto/autograd/nn_ops.h"

namespace stretto::detail {

// `attention` from simple ops, for the options that its kernels lack and for export. The caller has
// checked the operands.
Tensor composed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options);

}  // namespace stretto::detail
