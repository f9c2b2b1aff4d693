// Sums, products, maxima and minima along one axis of a strided tensor, and cumulative sums.
//
// The input is seen as [outer][axis][inner]. A task reduces up to 64 columns of `inner`, reading at
// most 2048 values at a time through a StridedView. Each such block is reduced in f32 with SIMD,
// and the blocks' results are merged in double, so the error doesn't grow with the length of the
// axis.
//
// Threads divide `outer` and the column blocks. If those are too few, as in a sum of everything,
// they divide the axis too, and their results are merged in a fixed order.
//
// Read reference_reduce_block first, then Reduction::run and reduce_as.
#include "kernels/reduce.h"

#include "build_config.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/strided_view.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// Calls `body(identity, take, merge)`: `take` adds a value to a result, `merge` joins two results.
template <class Body>
void with_reduction(ReduceOp op, Body body) {
  const auto add = [&](Vec a, Vec b) { return a + b; };
  const auto multiply = [&](Vec a, Vec b) { return a * b; };
  const auto larger = [&](Vec a, Vec b) { return maximum(a, b); };
  const auto smaller = [&](Vec a, Vec b) { return minimum(a, b); };
  switch (op) {
    case ReduceOp::sum: return body(0.0F, add, add);
    case ReduceOp::sum_of_squares:
      return body(0.0F, [&](Vec a, Vec x) { return fma(x, x, a); }, add);
    case ReduceOp::product: return body(1.0F, multiply, multiply);
    case ReduceOp::max: return body(-INFINITY, larger, larger);
    case ReduceOp::min: return body(INFINITY, smaller, smaller);
  }
}

// Reduces each column of a small contiguous matrix.
void reduce_block(ReduceOp op, const float* block, int64_t rows, int64_t columns, double* out) {
  with_reduction(op, [&](float identity, auto take, auto merge) {
    std::array<float, kLanes> results;
    if (columns == 1) {
      Vec partial(identity);
      for_each_vector(rows, [&](int64_t i, auto lanes) {
        partial = take(partial, fill_tail(load(block + i, lanes), lanes, identity));
      });
      store(partial, results.data());
      Vec total(identity);
      for (const float lane : results) total = merge(total, Vec(lane));
      *out = hn::GetLane(total.raw);
      return;
    }
    for_each_vector(columns, [&](int64_t column, auto lanes) {
      Vec total(identity);
      for (int64_t row = 0; row < rows; ++row)
        total = take(total, load(block + row * columns + column, lanes));
      store(total, results.data());
      std::copy_n(results.data(), std::min(kLanes, columns - column), out + column);
    });
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

using reference::maximum, reference::minimum;

#include "kernels/reduce_formulas-inl.h"

template <class Value, class Total = TotalOf<Value>>
void reference_reduce_block(ReduceOp op, const Value* block, int64_t rows, int64_t columns,
                            Total* out) {
  for (int64_t column = 0; column < columns; ++column) {
    out[column] = identity<Total>(op);
    for (int64_t row = 0; row < rows; ++row) {
      Total x = block[row * columns + column];
      if (op == ReduceOp::sum_of_squares) x = merge(ReduceOp::product, x, x);
      out[column] = merge(op, out[column], x);
    }
  }
}

// The work is cut into tasks of some columns (along `inner`) by some rows (along the axis).
template <class Value, class Total = TotalOf<Value>>
struct Reduction {
  static constexpr int64_t kMaxColumns = 64;
  static constexpr int64_t kBlock = 4 * kBlockSize;
  static constexpr int64_t kPrefetchRows = 24;

  ReduceOp op;
  StridedView<Value> view;
  Axis axis;
  void (*reduce_block)(ReduceOp, const Value*, int64_t, int64_t,
                       Total*) = reference_reduce_block<Value>;

  // Reduces rows [first, last) of `columns` columns, whose row 0 starts at `position`.
  void run(int64_t position, int64_t columns, int64_t first, int64_t last, Total* totals) const {
    std::array<Value, kBlock> buffer;
    std::array<Total, kMaxColumns> partial;
    const int64_t step = std::min(kBlock / columns, kBlockSize);
    std::fill_n(totals, columns, identity<Total>(op));
    for (int64_t row = first; row < last; row += step) {
      const int64_t rows = std::min(step, last - row);
      const Value* block = read(position + row * axis.inner, rows, columns, buffer.data());
      reduce_block(op, block, rows, columns, partial.data());
      for (int64_t i = 0; i < columns; ++i) totals[i] = merge(op, totals[i], partial[i]);
    }
  }

  const Value* read(int64_t position, int64_t rows, int64_t columns, Value* buffer) const {
    if (columns == axis.inner) return view.read(position, rows * columns, buffer);
    for (int64_t row = 0; row < rows; ++row) {
      view.prefetch(position + (row + kPrefetchRows) * axis.inner, columns);
      Value* to = buffer + row * columns;
      const Value* from = view.read(position + row * axis.inner, columns, to);
      if (from != to) std::copy_n(from, columns, to);
    }
    return buffer;
  }
};

template <class Value, class Total = TotalOf<Value>>
void reduce_as(const Context& context, const Reduction<Value>& reduction, double scale,
               Target out) {
  constexpr int64_t kColumns = Reduction<Value>::kMaxColumns;
  const Axis axis = reduction.axis;
  const int64_t results = axis.outer * axis.inner;
  const int64_t column_blocks = divide_up(axis.inner, kColumns);
  const int64_t width = std::min(axis.inner, kColumns);
  // With fewer column blocks than threads, the axis is cut into parts that are merged afterwards.
  const int64_t parts =
      axis.outer * column_blocks >= context.threads ? 1 : worker_count(context, axis.size, width);
  const int64_t part_size = divide_up(axis.size, parts);
  const Scratch<Total> totals(context, parts * results);

  balanced_for(context, axis.outer * column_blocks * parts, part_size * width, [&](Range tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t part = task % parts;
      const int64_t column = task / parts % column_blocks * kColumns;
      const int64_t outer = task / parts / column_blocks;
      reduction.run(outer * axis.size * axis.inner + column,
                    std::min(kColumns, axis.inner - column), part * part_size,
                    std::min(axis.size, (part + 1) * part_size),
                    &totals[part * results + outer * axis.inner + column]);
    }
  });
  for (int64_t i = 0; i < results; ++i) {
    for (int64_t part = 1; part < parts; ++part)
      totals[i] = merge(reduction.op, totals[i], totals[part * results + i]);
    if constexpr (std::is_floating_point_v<Total>) totals[i] *= scale;
  }
  cast(context, {totals.data(), dtype_of<Total>()}, out, results);
}

}  // namespace

void reduce(const Context& context, ReduceOp op, const ReduceInput& x, Axis axis, double scale,
            Target out) {
  if (context.is_gpu()) return cuda::reduce(context, op, x, axis, scale, out);
  if (axis.outer * axis.inner == 0) return;
  with_compute_type(x.values.dtype, [&]<class Value>(Value) {
    Reduction<Value> reduction{op, {context, x.values, x.shape, x.strides}, axis};
    if constexpr (std::is_same_v<Value, float>) {
      if (context.uses_simd(DType::f32))
        reduction.reduce_block = STRETTO_SIMD(context, reduce_block);
    }
    reduce_as(context, reduction, scale, out);
  });
}

void cumulative_sum(const Context& context, Source x, Axis axis, Target out) {
  if (context.is_gpu()) return cuda::cumulative_sum(context, x, axis, out);
  with_compute_type(x.dtype, [&]<class Value>(Value) {
    parallel_for(context, axis.outer * axis.inner, axis.size, [&](Range lines) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        TotalOf<Value> total = 0;
        for (int64_t k = 0; k < axis.size; ++k) {
          const int64_t i = axis.line_start(line) + k * axis.inner;
          total = merge<TotalOf<Value>>(ReduceOp::sum, total, x.as<Value>()[i]);
          out.as<Value>()[i] = static_cast<Value>(total);
        }
      }
    });
  });
}

}  // namespace stretto::kernels
#endif
