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

  ReduceShape(Axis axis, bool may_split) {
    constexpr int64_t kEnoughBlocks = 1024;
    constexpr int64_t kLeastPerThread = 16;
    const auto fitting = [](int64_t size, int most) {
      return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<int64_t>(size, most)));
    };
    columns = fitting(axis.inner, kWarp);
    lanes = fitting(axis.size, kBlock / columns);
    outers = fitting(axis.outer, kBlock / columns / lanes);
    column_blocks = divide_up(axis.inner, columns);
    outer_blocks = divide_up(axis.outer, outers);
    parts = std::max<int64_t>(may_split ? std::min(kEnoughBlocks / (column_blocks * outer_blocks),
                                                   axis.size / (lanes * kLeastPerThread))
                                        : 1,
                              1);
  }
};

// `term(outer, row, column)` gives a Total, and `finish(outer * inner + column, total)` takes one.
// With several parts, their totals go to partial[outer][part][inner] instead.
template <class Total, class Term, class Merge, class Finish>
__global__ void __launch_bounds__(kBlock)
    reduce_parts(Axis axis, ReduceShape s, Total identity, Term term, Merge merge, Finish finish,
                 Total* partial) {
  Total* totals = shared_memory<Total>() + threadIdx.x;
  const int lane = threadIdx.x / s.columns % s.lanes;
  for (int64_t task = blockIdx.x; task < s.outer_blocks * s.parts * s.column_blocks;
       task += gridDim.x) {
    int64_t rest = task;
    const int64_t column = take(rest, s.column_blocks) * s.columns + threadIdx.x % s.columns;
    const int64_t part = take(rest, s.parts);
    const int64_t outer = rest * s.outers + threadIdx.x / s.columns / s.lanes;
    const bool is_inside = column < axis.inner && outer < axis.outer;
    Total total = identity;
    for (int64_t row = part * s.lanes + lane; is_inside && row < axis.size;
         row += s.parts * s.lanes)
      total = merge(total, term(outer, row, column));
    for (int half = s.lanes / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) *totals = total;
      __syncthreads();
      if (lane < half) total = merge(total, totals[half * s.columns]);
    }
    if (is_inside && lane == 0) {
      if (s.parts > 1) partial[(outer * s.parts + part) * axis.inner + column] = total;
      else finish(outer * axis.inner + column, total);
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
                 Finish finish) {
  if (axis.outer * axis.inner == 0) return;
  const auto run = [&]<class Read>(Axis along, const ReduceShape& s, Read read, Total* partial) {
    const int threads = s.columns * s.lanes * s.outers;
    launch(context, reduce_parts<Total, Read, Merge, Finish>,
           {s.outer_blocks * s.parts * s.column_blocks, threads, threads * int{sizeof(Total)}},
           along, s, identity, read, merge, finish, partial);
  };
  const ReduceShape shape(axis, true);
  const Axis parts{axis.outer, shape.parts, axis.inner};
  const Scratch<Total> partial(context,
                               shape.parts > 1 ? parts.outer * parts.size * parts.inner : 0);
  run(axis, shape, term, partial.data());
  if (shape.parts > 1)
    run(parts, ReduceShape(parts, false), PartialTotals<Total>{partial.data(), parts}, nullptr);
}

struct Plus {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

// Two sums for each of a pack's columns. They are double, so their error doesn't grow with length.
template <int kCount>
struct TwoSums {
  Pack<double, kCount> first;
  Pack<double, kCount> second;

  template <class P>
  __device__ static TwoSums of(const P& a, const P& b) {
    using Wide = Pack<double, kCount>;
    return {Wide::of([&](int i) { return a.at[i]; }), Wide::of([&](int i) { return b.at[i]; })};
  }
  __device__ TwoSums operator+(const TwoSums& b) const {
    return {first + b.first, second + b.second};
  }
};

// Stores sums, where they are wanted, in the type that P computes in.
template <class P>
__device__ void store_sums(Target optional, int64_t index, const Pack<double, P::kSize>& sums) {
  if (optional)
    store(optional, index,
          P::of([&](int i) { return static_cast<typename P::Value>(sums.at[i]); }));
}

}  // namespace stretto::kernels::cuda
