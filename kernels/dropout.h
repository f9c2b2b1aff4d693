// Dropout that generates its mask on the fly, alone or fused with the layer norm that follows it.
#pragma once

#include "kernels/layer_norm.h"
#include "kernels/random.h"
#include "kernels/sequences.h"

namespace stretto::kernels {

// y = residual + dropout(x), for matrices that on a CPU have one type. A value's random number
// depends on its sample and on its place in that sample's rows, so packed and padded batches get
// the same mask.
struct DropoutSum {
  DropoutMask mask;
  Sequences samples;
  int64_t columns;
  Source x;
  Source residual;  // optional
  Target y;
};

void dropout(const Context& context, const DropoutSum& sum);

// Computes the sum, which is `norm.x`, and normalises each row while it is still in cache.
void residual_layer_norm(const Context& context, const DropoutSum& sum, const LayerNorm& norm,
                         Source bias, double eps, Target y);

}  // namespace stretto::kernels
