// Layer normalisation of each row of a matrix. All but x, y and their gradients have the compute
// type; on a CPU those have one type too. With no `mean` it is RMS normalisation, which takes the
// mean to be 0.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

struct LayerNorm {
  int64_t rows;
  int64_t columns;
  Source x;
  Source weight;             // optional
  Target mean;               // for each row: the forward pass writes these two, and the
  Target inverse_deviation;  // backward pass reads them
  Target narrow_y;           // optional, on a GPU: the forward pass writes y here too
};

void layer_norm_forward(const Context& context, const LayerNorm& norm, Source bias, double eps,
                        Target y);

// On a CPU. Each result is optional.
void layer_norm_backward(const Context& context, const LayerNorm& norm, Source dy, Target dx,
                         Target dweight, Target dbias);

}  // namespace stretto::kernels
