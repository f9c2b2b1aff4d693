// Resampling along one axis. Every kind of resizing, cropping and mirroring is a table of taps, and
// its gradient is the same kernel with the table transposed.
#pragma once

#include "kernels/axis.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

// Output o is the sum of weights[t] * x[sources[t]], for t from starts[o] up to starts[o + 1].
struct TapTable {
  int64_t outputs;
  const int64_t* starts;
  const int64_t* sources;
  Source weights;  // in y's compute type
};

// y is [outer][outputs][inner]. x has its type or, on a CPU, may be u8.
void resample(const Context& context, Source x, Axis axis, const TapTable& taps, Target y);

}  // namespace stretto::kernels
