// A stable argsort, or its first `count` places (top-k), along the middle dimension of
// [outer, size, inner].
//
// It is a bottom-up merge sort, with one launch for each doubling of the sorted runs. A thread
// takes one entry. Its rank after a merge is its rank in its own run, plus the number of entries
// that precede it in the other run, which a binary search finds. The first place alone (argmax or
// argmin) is a reduction instead.
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class T>
struct Entry {
  T value;
  int64_t place;  // -1 for none
};

// NaN is the largest value, and ties keep their order.
template <class T>
struct Ordering {
  bool descending;

  __device__ bool is_before(const Entry<T>& a, const Entry<T>& b) const {
    const auto less = [](T x, T y) { return x < y || (is_nan(y) && !is_nan(x)); };
    if (less(a.value, b.value)) return !descending;
    return less(b.value, a.value) ? descending : a.place < b.place;
  }
  __device__ Entry<T> operator()(const Entry<T>& a, const Entry<T>& b) const {
    return b.place < 0 || (a.place >= 0 && is_before(a, b)) ? a : b;
  }
};

template <class T>
void find_first(const Context& context, const T* x, Axis axis, Ordering<T> ordering, int64_t* out) {
  const auto entry = [=] __device__(int64_t outer, int64_t row, int64_t column) {
    return Entry<T>{x[(outer * axis.size + row) * axis.inner + column], row};
  };
  const auto finish = [=] __device__(int64_t line, Entry<T> first) { out[line] = first.place; };
  reduce_axis(context, axis, Entry<T>{0, -1}, entry, ordering, finish);
}

// One round of a merge sort: each entry counts those before it in the neighbouring run. The first
// round has no `from`, and the last writes only `kept` of each line.
template <class T>
void merge_runs(const Context& context, const T* x, Axis axis, Ordering<T> ordering, int64_t run,
                const int64_t* from, int64_t kept, int64_t* to) {
  for_each_index(context, axis.outer * axis.size * axis.inner, [=] __device__(int64_t outer) {
    const int64_t column = take(outer, axis.inner);
    const int64_t k = take(outer, axis.size);
    const int64_t start = outer * axis.size * axis.inner + column;
    const auto entry_at = [&](int64_t i) {
      const int64_t place = from != nullptr ? from[start + i * axis.inner] : i;
      return Entry<T>{x[start + place * axis.inner], place};
    };
    const Entry<T> own = entry_at(k);
    const int64_t other = (k & -run) ^ run;
    const int64_t earlier = partition_point(std::min(run, axis.size - other), [&](int64_t i) {
      return ordering.is_before(entry_at(other + i), own);
    });
    const int64_t rank = (k & ~run) + earlier;
    if (rank < kept) to[(outer * kept + rank) * axis.inner + column] = own.place;
  });
}

template <class T>
void sort(const Context& context, const T* x, Axis axis, int64_t count, Ordering<T> ordering,
          int64_t* out) {
  if (count == 1) return find_first(context, x, axis, ordering, out);
  const int64_t total = axis.outer * axis.size * axis.inner;
  const Scratch<int64_t> orders(context, 2 * total);
  const int64_t* from = nullptr;
  for (int64_t run = 1; run < axis.size; run *= 2) {
    const bool is_last = 2 * run >= axis.size;
    int64_t* to = is_last ? out : orders.data() + (from == orders.data() ? total : 0);
    merge_runs(context, x, axis, ordering, run, from, is_last ? count : axis.size, to);
    from = to;
  }
}

}  // namespace

void arg_sort(const Context& context, Source x, Axis axis, int64_t count, bool descending,
              int64_t* out) {
  if (count == 0) return;
  with_compute_type(x.dtype,
                    [&]<class T>(T) { sort(context, x.as<T>(), axis, count, {descending}, out); });
}

}  // namespace stretto::kernels::cuda
