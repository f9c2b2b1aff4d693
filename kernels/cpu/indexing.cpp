// Gather, scatter and argsort along one axis. They only move memory, add and compare, so one form
// serves every CPU back end, and there is no separate reference.
//
// Where one list of indices serves every line, as in an embedding, each index moves a whole run of
// `inner` values. Threads divide a gather by `outer` or by the indices, whichever are more. They
// divide a scatter only by `outer`, which keeps repeated indices in order without atomics, and a
// sort by its lines.
//
// Read for_each_run first.
#include "kernels/indexing.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/format.h"
#include "kernels/cuda/cuda.h"
#include "stretto/kernels/parallel.h"

namespace stretto::kernels {
namespace {

// Checked before anything is written, so that a bad index changes nothing.
void check_range(Axis axis, const Indices& indices) {
  const int64_t count = indices.count * (indices.per_line ? axis.outer * axis.inner : 1);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = indices.positions[i];
    if (position < (indices.from_end ? -axis.size : 0) || position >= axis.size) {
      fail<IndexError>("{}: index {} is out of range for a dimension of size {}.", indices.op,
                       position, axis.size);
    }
  }
}

// Calls `move(listed, indexed, length)` for each run of values, over those `entries` of the index
// list and those slices of `outer`. `indexed` is the run's offset in the array that the indices
// point into, and `listed` its offset in the other.
template <class Move>
void for_each_run(Axis axis, const Indices& indices, Range outers, Range entries, Move move) {
  const int64_t length = indices.per_line ? 1 : axis.inner;
  for (int64_t outer = outers.begin; outer < outers.end; ++outer) {
    for (int64_t k = entries.begin; k < entries.end; ++k) {
      for (int64_t inner = 0; inner < axis.inner; inner += length) {
        const int64_t listed = (outer * indices.count + k) * axis.inner + inner;
        int64_t position = indices.positions[indices.per_line ? listed : k];
        if (position < 0) position += axis.size;
        move(listed, (outer * axis.size + position) * axis.inner + inner, length);
      }
    }
  }
}

// Two entries may name one place, so a scatter is split only along `outer`.
template <class Move>
void for_each_scattered_run(const Context& context, Axis axis, const Indices& indices, Move move) {
  check_range(axis, indices);
  parallel_for(context, axis.outer, indices.count * axis.inner, [&](Range outers) {
    for_each_run(axis, indices, outers, {0, indices.count, 0}, move);
  });
}

void copy_run(Source from, Target to, int64_t length) {
  const int64_t bytes = length * size_of(to.dtype);
  if (bytes == 4) std::memcpy(to.data, from.data, 4);  // one instruction, for the common case
  else std::memcpy(to.data, from.data, bytes);
}

template <class Value>
void sort_line(const Value* line, Axis axis, int64_t count, bool descending, int64_t* order) {
  const auto less = [](Value a, Value b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const auto before = [&](int64_t i, int64_t j) {
    const Value a = line[(descending ? j : i) * axis.inner];
    const Value b = line[(descending ? i : j) * axis.inner];
    return less(a, b) || (i < j && !less(b, a));
  };
  std::iota(order, order + axis.size, 0);
  if (count == axis.size) std::sort(order, order + count, before);
  else std::partial_sort(order, order + count, order + axis.size, before);
}

}  // namespace

void gather(const Context& context, Source x, Axis axis, const Indices& indices, Target out) {
  if (context.is_gpu()) return cuda::gather(context, x, axis, indices, out);
  check_range(axis, indices);
  const auto move = [&](int64_t listed, int64_t indexed, int64_t length) {
    copy_run(x + indexed, out + listed, length);
  };
  if (axis.outer >= indices.count) {
    parallel_for(context, axis.outer, indices.count * axis.inner, [&](Range outers) {
      for_each_run(axis, indices, outers, {0, indices.count, 0}, move);
    });
  } else {
    parallel_for(context, indices.count, axis.outer * axis.inner, [&](Range entries) {
      for_each_run(axis, indices, {0, axis.outer, 0}, entries, move);
    });
  }
}

void scatter(const Context& context, Source values, Axis axis, const Indices& indices, Target out) {
  if (context.is_gpu()) return cuda::scatter(context, values, axis, indices, out);
  for_each_scattered_run(context, axis, indices,
                         [&](int64_t listed, int64_t indexed, int64_t length) {
                           copy_run(values + listed, out + indexed, length);
                         });
}

void scatter_add(const Context& context, Source values, Axis axis, const Indices& indices,
                 Target out) {
  if (context.is_gpu()) return cuda::scatter_add(context, values, axis, indices, out);
  with_compute_type(out.dtype, [&]<class Value>(Value) {
    using Wrapping = std::conditional_t<std::is_integral_v<Value>, std::uint64_t, Value>;
    for_each_scattered_run(context, axis, indices,
                           [&](int64_t listed, int64_t indexed, int64_t length) {
                             const Wrapping* from = values.as<Wrapping>() + listed;
                             Wrapping* to = out.as<Wrapping>() + indexed;
#pragma omp simd
                             for (int64_t i = 0; i < length; ++i) to[i] += from[i];
                           });
  });
}

void arg_sort(const Context& context, Source x, Axis axis, int64_t count, bool descending,
              int64_t* out) {
  if (context.is_gpu()) return cuda::arg_sort(context, x, axis, count, descending, out);
  if (count == 0) return;
  const int64_t lines = axis.outer * axis.inner;
  const int64_t work = 8 * axis.size;
  const Axis sorted{axis.outer, count, axis.inner};
  const Scratch<int64_t> orders(context, worker_count(context, lines, work) * axis.size);
  with_compute_type(x.dtype, [&]<class Value>(Value) {
    parallel_for(context, lines, work, [&](Range range) {
      int64_t* order = &orders[range.worker * axis.size];
      for (int64_t line = range.begin; line < range.end; ++line) {
        sort_line(x.as<Value>() + axis.line_start(line), axis, count, descending, order);
        for (int64_t k = 0; k < count; ++k)
          out[sorted.line_start(line) + k * axis.inner] = order[k];
      }
    });
  });
}

}  // namespace stretto::kernels
