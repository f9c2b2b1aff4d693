// Reductions and scans along one axis.
#pragma once

#include "kernels/axis.h"
#include "stretto/base/shape.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

enum class ReduceOp : std::uint8_t { sum, sum_of_squares, product, max, min };

// A strided tensor whose elements, counted in row-major order, form an `Axis`.
struct ReduceInput {
  Source values;
  Shape shape;
  Shape strides;
};

// out[outer][inner] = `scale` * the reduction over the axis. Partial sums are kept in double, so
// the error doesn't grow with the length. Integers take no scale.
void reduce(const Context& context, ReduceOp op, const ReduceInput& x, Axis axis, double scale,
            Target out);

// Running sums along the axis. Both arrays have the same type: f32, f64 or i64.
void cumulative_sum(const Context& context, Source x, Axis axis, Target out);

}  // namespace stretto::kernels
