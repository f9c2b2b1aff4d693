// A general reduction along the middle dimension of [outer, size, inner]. The caller gives three
// functions: one makes each term, one merges two totals, and one stores a result.
//
// A block's threads form a box of outers x lanes x columns. Columns are neighbours in memory, so
// loads coalesce. Each lane merges its own rows, and then the lanes merge as a tree, in shared
// memory. If that gives too few blocks to fill the GPU, the axis is split between blocks, as in a
// split-K GEMM, and a second launch merges their partial totals.
//
// The order of the merges depends only on the sizes, so results repeat bit for bit.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

// How a block's threads are laid over [outer][size][inner]. Each number is a power of two.
struct ReduceShape {
  int columns;
  int lanes;  // along the axis
  int outers;
  int64_t column_blocks;
  int64_t outer_blocks;
  int64_t parts;  // into which a long axis is split, so that there are enough blocks
  int64_t tasks;

  // Unless `least_terms` is 0, the axis may be split for as long as each thread keeps that many.
  ReduceShape(Axis axis, int64_t least_terms) {
    constexpr int64_t kEnoughBlocks = 1024;
    const auto fitting = [](int64_t size, int most) {
      return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<int64_t>(size, most)));
    };
    columns = fitting(axis.inner, kWarp);
    lanes = fitting(axis.size, kBlock / columns);
    outers = fitting(axis.outer, kBlock / columns / lanes);
    column_blocks = divide_up(axis.inner, columns);
    outer_blocks = divide_up(axis.outer, outers);
    parts =
        std::max<int64_t>(least_terms > 0 ? std::min(kEnoughBlocks / (column_blocks * outer_blocks),
                                                     axis.size / (lanes * least_terms))
                                          : 1,
                          1);
    tasks = outer_blocks * parts * column_blocks;
  }
};

// `term(outer, row, column)` gives a Total, and `finish(outer * inner + column, total)` takes one.
// With several parts, their totals go to partial[outer][part][inner] instead. A large Total would
// spill with the registers of two blocks to an SM.
template <class Total, class Term, class Merge, class Finish>
__global__ void __launch_bounds__(kBlock, sizeof(Total) > 64 ? 1 : 2)
    reduce_parts(Axis axis, ReduceShape s, Total identity, Term term, Merge merge, Finish finish,
                 Total* partial) {
  Total& total = shared_memory<Total>()[threadIdx.x];
  const int lane = threadIdx.x / s.columns % s.lanes;
  for (int64_t task = blockIdx.x; task < s.tasks; task += gridDim.x) {
    int64_t rest = task;
    const int64_t column = take(rest, s.column_blocks) * s.columns + threadIdx.x % s.columns;
    const int64_t part = take(rest, s.parts);
    const int64_t outer = rest * s.outers + threadIdx.x / s.columns / s.lanes;
    const bool is_inside = column < axis.inner && outer < axis.outer;
    const int64_t place = (outer * s.parts + part) * axis.inner + column;
    total = identity;
    for (int64_t row = is_inside ? part * s.lanes + lane : axis.size; row < axis.size;
         row += s.parts * s.lanes)
      total = merge(total, term(outer, row, column));
    for (int half = s.lanes / 2; half > 0; half /= 2) {
      __syncthreads();
      if (lane < half) total = merge(total, (&total)[half * s.columns]);
    }
    if (is_inside && lane == 0) {
      if (s.parts > 1) partial[place] = total;
      else finish(place, total);
    }
    __syncthreads();  // every thread has read, so the next task may write
  }
}

template <class Total>
struct PartialTotals {
  const Total* totals;
  Axis axis;

  __device__ Total operator()(int64_t outer, int64_t part, int64_t column) const {
    return totals[(outer * axis.size + part) * axis.inner + column];
  }
};

template <class Total, class Term, class Merge, class Finish>
void reduce_axis(const Context& context, Axis axis, Total identity, Term term, Merge merge,
                 Finish finish, int64_t least_terms = 16) {
  if (axis.outer * axis.inner == 0) return;
  const auto run = [&]<class Read>(Axis along, const ReduceShape& s, Read read, Total* partial) {
    const int threads = s.columns * s.lanes * s.outers;
    launch(context, reduce_parts<Total, Read, Merge, Finish>,
           {s.tasks, threads, threads * int{sizeof(Total)}}, along, s, identity, read, merge,
           finish, partial);
  };
  const ReduceShape shape(axis, least_terms);
  const Axis parts{axis.outer, shape.parts, axis.inner};
  const Scratch<Total> partial(context,
                               shape.parts > 1 ? parts.outer * parts.size * parts.inner : 0);
  run(axis, shape, term, partial.data());
  if (shape.parts > 1)
    run(parts, ReduceShape(parts, 0), PartialTotals<Total>{partial.data(), parts}, nullptr);
}

template <class P>
__device__ Pack<double, P::kSize> widened(const P& values) {
  return Pack<double, P::kSize>::of([&](int i) { return values.at[i]; });
}

// One sum or two for each of a Pack's columns. They are double, so their error doesn't grow with
// length.
template <int kColumns, int kSums>
struct ColumnSums {
  Pack<double, kColumns> at[kSums];

  template <class... P>
  __device__ static ColumnSums of(const P&... sums) {
    return {{widened(sums)...}};
  }
  __device__ ColumnSums operator+(const ColumnSums& b) const {
    ColumnSums result;
#pragma unroll
    for (int i = 0; i < kSums; ++i) result.at[i] = at[i] + b.at[i];
    return result;
  }
};

// A few rows that one thread walks: enough to amortise what it works out for its columns, and few
// enough to sum in f32.
struct RowRun {
  static constexpr int kLength = 16;
  int64_t begin;
  int count;

  __device__ RowRun(int64_t number, int64_t rows)
      : begin(number * kLength),
        count(static_cast<int>(std::min(rows - begin, int64_t{kLength}))) {}

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (int i = 0; i < count; ++i) visit(begin + i);
  }
};

template <class P, class Visit>
struct OfRowRun {
  int64_t rows;
  int64_t packs;
  Visit visit;

  __device__ auto operator()(int64_t /*outer*/, int64_t run, int64_t pack) const {
    return visit(RowRun(run, rows), pack * P::kSize);
  }
  __device__ void operator()(int64_t run) const {
    const int64_t pack = take(run, packs);
    (*this)(0, run, pack);
  }
};

template <class P, class Finish>
struct AtColumn {
  Finish finish;

  template <class Sums>
  __device__ void operator()(int64_t pack, const Sums& sums) const {
    finish(pack * P::kSize, sums);
  }
};

// Calls `visit(run, column)` for each RowRun of each Pack of columns.
template <class P, class Visit>
void for_each_row_run(const Context& context, int64_t rows, int64_t columns, Visit visit) {
  const int64_t packs = columns / P::kSize;
  for_each_index(context, divide_up(rows, RowRun::kLength) * packs,
                 OfRowRun<P, Visit>{rows, packs, visit});
}

// The same, where each call gives Sums, and `finish(column, total)` takes their total.
template <class P, class Sums, class Visit, class Finish>
void sum_down_rows(const Context& context, int64_t rows, int64_t columns, Visit visit,
                   Finish finish) {
  const int64_t packs = columns / P::kSize;
  reduce_axis(context, {1, divide_up(rows, RowRun::kLength), packs}, Sums{},
              OfRowRun<P, Visit>{rows, packs, visit}, Plus{}, AtColumn<P, Finish>{finish}, 2);
}

// Stores sums, where they are wanted, in the type that P computes in.
template <class P>
__device__ void store_sums(Target optional, int64_t index, const Pack<double, P::kSize>& sums) {
  if (optional)
    store(optional, index,
          P::of([&](int i) { return static_cast<typename P::Value>(sums.at[i]); }));
}

}  // namespace stretto::kernels::cuda
