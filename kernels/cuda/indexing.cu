// Gather, scatter and scatter-add along the middle dimension of [outer, size, inner].
//
// In a gather, a thread copies one unit of the output, of up to 16 bytes. A scatter may name one
// position several times, and atomic adds would make its sums vary from run to run. So it sorts the
// indices first, and one thread walks each run of equal ones, for one column. A long run, such as
// BERT's token type gives, is first summed in fixed chunks. An index out of range is skipped and
// flagged as a Fault.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

struct Positions {
  const int64_t* values;
  int64_t size;
  bool from_end;
  FaultFlag flag;

  Positions(const Context& context, Axis axis, const Indices& indices)
      : values(indices.positions),
        size(axis.size),
        from_end(indices.from_end),
        flag(fault_flag(context, indices.op)) {}

  // -1 if it is out of range.
  __device__ int64_t operator[](int64_t entry) const {
    const int64_t position = values[entry] + (from_end && values[entry] < 0 ? size : 0);
    if (position >= 0 && position < size) return position;
    raise(flag, Fault::index, values[entry], size);
    return -1;
  }
};

// Values that are only copied move in the widest units that their alignment allows. Calls
// `body(unit, axis)`, with the axis counted in those units.
template <class Body>
void with_unit(Source from, Target to, Axis axis, const Indices& indices, Body body) {
  const int64_t run = size_of(to.dtype) * (indices.per_line ? 1 : axis.inner);
  const int64_t bytes =
      std::min<int64_t>({alignment_of(from.data, 16), alignment_of(to.data, 16), run & -run});
  if (run == 0) return;
  axis.inner = axis.inner * size_of(to.dtype) / bytes;
  if (bytes == 16) body(Pack<std::uint32_t, 4>{}, axis);
  else if (bytes == 8) body(std::uint64_t{}, axis);
  else if (bytes == 4) body(std::uint32_t{}, axis);
  else if (bytes == 2) body(std::uint16_t{}, axis);
  else body(std::uint8_t{}, axis);
}

template <class Unit>
void gather_units(const Context& context, const Unit* x, Axis axis, const Indices& indices,
                  Unit* out) {
  const Positions positions(context, axis, indices);
  const int64_t count = indices.count;
  const bool per_line = indices.per_line;
  for_each_index(context, axis.outer * count * axis.inner, [=] __device__(int64_t i) {
    int64_t outer = i;
    const int64_t column = take(outer, axis.inner);
    const int64_t k = take(outer, count);
    const int64_t position = positions[per_line ? i : k];
    out[i] = position < 0 ? Unit{} : x[(outer * axis.size + position) * axis.inner + column];
  });
}

template <bool kAdds, class T>
__device__ T placed(const T& old, const T& value) {
  if constexpr (kAdds) return old + value;
  else return value;
}

// The entries of one column of one list, in the order of the places that they name.
template <class T>
struct SortedEntries {
  static constexpr int64_t kChunk = 128;
  const T* values;
  const int64_t* places;
  const int64_t* order;
  int64_t count;
  int64_t inner;
  bool per_line;

  __device__ SortedEntries of_line(int64_t outer, int64_t column) const {
    const int64_t line = outer * count * inner + column;
    const int64_t list = per_line ? line : 0;
    return {values + line, places + list, order + list, count, inner, per_line};
  }
  __device__ int64_t entry(int64_t rank) const { return order[per_line ? rank * inner : rank]; }
  __device__ int64_t place(int64_t rank) const {
    return places[entry(rank) * (per_line ? inner : 1)];
  }
  __device__ bool continues(int64_t rank) const {
    return rank > 0 && rank < count && place(rank - 1) == place(rank);
  }
  // Takes in the entry at `rank`, and those after it in its run and its chunk.
  template <bool kAdds>
  __device__ T walk(int64_t& rank, T result) const {
    do {
      result = placed<kAdds>(result, values[entry(rank++) * inner]);
    } while (rank % kChunk != 0 && continues(rank));
    return result;
  }
};

// Each list is sorted, so that one thread takes all the entries for one place, in their order.
// That needs no atomics, and gives the same sums every time.
template <bool kAdds, class T>
void scatter_sorted(const Context& context, const T* values, Axis axis, const Indices& indices,
                    T* out) {
  const int64_t count = indices.count;
  const bool per_line = indices.per_line;
  const Axis lists = per_line ? Axis{axis.outer, count, axis.inner} : Axis{1, count, 1};
  const int64_t entries = lists.outer * count * lists.inner;
  const Scratch<int64_t> scratch(context, 2 * entries);
  int64_t* places = scratch.data();
  int64_t* order = places + entries;
  const Positions positions(context, axis, indices);
  for_each_index(context, entries, [=] __device__(int64_t i) { places[i] = positions[i]; });
  cuda::arg_sort(context, {places, DType::i64}, lists, count, false, order);

  constexpr int64_t kChunk = SortedEntries<T>::kChunk;
  const SortedEntries<T> all{values, places, order, count, axis.inner, per_line};
  const int64_t later_chunks = std::max<int64_t>(count - 1, 0) / kChunk;
  const Scratch<T> totals(context, axis.outer * later_chunks * axis.inner);
  T* continued = totals.data();  // what each of those adds to a run that began before it
  for_each_index(context, axis.outer * later_chunks * axis.inner, [=] __device__(int64_t index) {
    int64_t outer = index;
    const int64_t column = take(outer, axis.inner);
    int64_t rank = (take(outer, later_chunks) + 1) * kChunk;
    const SortedEntries<T> line = all.of_line(outer, column);
    if (line.continues(rank)) continued[index] = line.template walk<kAdds>(rank, T{});
  });

  for_each_index(context, axis.outer * count * axis.inner, [=] __device__(int64_t outer) {
    const int64_t column = take(outer, axis.inner);
    int64_t rank = take(outer, count);
    const SortedEntries<T> line = all.of_line(outer, column);
    const int64_t position = line.place(rank);
    if (position < 0 || line.continues(rank)) return;
    T& target = out[(outer * axis.size + position) * axis.inner + column];
    T result = line.template walk<kAdds>(rank, kAdds ? target : T{});
    for (; rank < count && line.place(rank) == position; rank += kChunk)
      result = placed<kAdds>(
          result, continued[(outer * later_chunks + rank / kChunk - 1) * axis.inner + column]);
    target = result;
  });
}

}  // namespace

void gather(const Context& context, Source x, Axis axis, const Indices& indices, Target out) {
  with_unit(x, out, axis, indices, [&]<class Unit>(Unit, Axis units) {
    gather_units(context, x.as<Unit>(), units, indices, out.as<Unit>());
  });
}

void scatter(const Context& context, Source values, Axis axis, const Indices& indices, Target out) {
  with_unit(values, out, axis, indices, [&]<class Unit>(Unit, Axis units) {
    scatter_sorted<false>(context, values.as<Unit>(), units, indices, out.as<Unit>());
  });
}

void scatter_add(const Context& context, Source values, Axis axis, const Indices& indices,
                 Target out) {
  with_compute_type(out.dtype, [&]<class Value>(Value) {
    using Wrapping = std::conditional_t<std::is_integral_v<Value>, std::uint64_t, Value>;
    scatter_sorted<true>(context, values.as<Wrapping>(), axis, indices, out.as<Wrapping>());
  });
}

}  // namespace stretto::kernels::cuda
