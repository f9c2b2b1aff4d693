// Moves elements by index, and finds indices by order.
#pragma once

#include "kernels/axis.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

// `count` positions along an axis: one list for every line or, as [outer][count][inner], a list
// for each. One out of range throws, naming `op`: on a GPU, at the next read.
struct Indices {
  const int64_t* positions;
  int64_t count;
  bool per_line;
  const char* op;
  bool from_end = true;  // whether negative positions count from there
};

// out[outer][k][inner] = x[outer][index k][inner]
void gather(const Context& context, Source x, Axis axis, const Indices& indices, Target out);

// out[outer][index k][inner] = values[outer][k][inner], in order of k, so the last one stays.
void scatter(const Context& context, Source values, Axis axis, const Indices& indices, Target out);

// The same with +=, for f32, f64 and i64.
void scatter_add(const Context& context, Source values, Axis axis, const Indices& indices,
                 Target out);

// Writes to out[outer][count][inner] the positions of each line's first `count` values in sorted
// order. NaN is the largest value, and ties keep their order. Takes f32, f64 and i64.
void arg_sort(const Context& context, Source x, Axis axis, int64_t count, bool descending,
              int64_t* out);

}  // namespace stretto::kernels
