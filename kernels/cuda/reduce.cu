// Reductions (sum, maximum and the like) and cumulative sums, along the middle dimension of
// [outer, size, inner]. Both accumulate in 64 bits.
//
// reduce.cuh divides a reduction's work. A cumulative sum (an inclusive scan) has two kernels. If
// `inner` is at least a warp wide, a thread scans a whole line, and neighbouring threads' loads
// coalesce. Otherwise a warp scans a line, 32 values at a time, with shuffles (Hillis and Steele,
// 1986).
#include <limits>

#include "kernels/cuda/dense.h"
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

#include "kernels/reduce_formulas-inl.h"

template <class Total>
struct Merge {
  ReduceOp op;
  __device__ Total operator()(Total a, Total b) const { return merge(op, a, b); }
};

template <class Total>
void reduce_as(const Context& context, ReduceOp op, Source x, Axis axis, double scale, Target out) {
  const auto term = [=] __device__(int64_t outer, int64_t row, int64_t column) {
    const Total value =
        load_one<Total, Types::any>(x, (outer * axis.size + row) * axis.inner + column);
    return op == ReduceOp::sum_of_squares ? merge(ReduceOp::product, value, value) : value;
  };
  const auto finish = [=] __device__(int64_t index, Total total) {
    store_one<Types::any>(out, index,
                          std::is_integral_v<Total> ? total : static_cast<Total>(total * scale));
  };
  reduce_axis(context, axis, identity<Total>(op), term, Merge<Total>{op}, finish);
}

template <class T>
void scan_by_threads(const Context& context, const T* x, Axis axis, T* out) {
  for_each_index(context, axis.outer * axis.inner, [=] __device__(int64_t line) {
    TotalOf<T> total = 0;
    for (int64_t k = 0, i = axis.line_start(line); k < axis.size; ++k, i += axis.inner)
      out[i] = static_cast<T>(total = merge<TotalOf<T>>(ReduceOp::sum, total, x[i]));
  });
}

template <class T>
void scan_by_warps(const Context& context, const T* x, Axis axis, T* out) {
  for_each_task(context, {axis.outer * axis.inner, kWarp}, [=] __device__(int64_t line) {
    TotalOf<T> carried = 0;
    for (int64_t first = 0; first < axis.size; first += kWarp) {
      const bool is_inside = first + threadIdx.x < axis.size;
      const int64_t i = axis.line_start(line) + (first + threadIdx.x) * axis.inner;
      TotalOf<T> total = is_inside ? x[i] : 0;
      for (unsigned step = 1; step < kWarp; step *= 2) {
        const TotalOf<T> earlier = __shfl_up_sync(kAllLanes, total, step);
        if (threadIdx.x >= step) total = merge(ReduceOp::sum, earlier, total);
      }
      total = merge(ReduceOp::sum, carried, total);
      if (is_inside) out[i] = static_cast<T>(total);
      carried = __shfl_sync(kAllLanes, total, kWarp - 1);
    }
  });
}

}  // namespace

void reduce(const Context& context, ReduceOp op, const ReduceInput& x, Axis axis, double scale,
            Target out) {
  const Dense dense(context, x.values, x.shape, x.strides);
  (is_floating(x.values.dtype) ? reduce_as<double>
                               : reduce_as<int64_t>)(context, op, dense.values(), axis, scale, out);
}

void cumulative_sum(const Context& context, Source x, Axis axis, Target out) {
  with_compute_type(x.dtype, [&]<class T>(T) {
    (axis.inner >= kWarp ? scan_by_threads<T> : scan_by_warps<T>)(context, x.as<T>(), axis,
                                                                  out.as<T>());
  });
}

}  // namespace stretto::kernels::cuda
