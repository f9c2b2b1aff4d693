// Softmax, log-softmax and cross-entropy, on each row of logits [rows, classes].
//
// A block takes a row, and its threads take interleaved Packs of it. It reads the row three times:
// for the maximum, which keeps exp from overflowing; for the sum of the exponentials; and to write
// the result. Long rows get the largest blocks, so that few are in flight and they stay in cache.
// Cross-entropy can give the loss and its gradient in one launch, and the gradient may
// overwrite the logits.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

// A row may end in padding, which counts as logits of -inf.
template <class P>
struct Row {
  using T = typename P::Value;
  Source logits;
  int64_t length;
  int64_t classes;
  T largest = -INFINITY;
  T total = 0;
  T sum_of_logits = 0;  // each less the largest

  __device__ Row(const Logits& x, int64_t row, int64_t real_classes)
      : logits(x.values + row * x.classes), length(x.classes), classes(real_classes) {
    for_thread_packs<P>(length, [&](int64_t column) {
      const P values = padded_with(-INFINITY, load<P>(logits, column), column);
#pragma unroll
      for (int i = 0; i < P::kSize; ++i) largest = std::fmax(largest, values.at[i]);
    });
    largest = block_reduce(largest, Larger{});
    for_thread_packs<P>(length, [&](int64_t column) {
      const P shifted = load<P>(logits, column) - largest;
      total += padded_with(0, P::of([&](int i) { return exp(shifted.at[i]); }), column).sum();
      sum_of_logits += padded_with(0, shifted, column).sum();
    });
    total = block_sum(total);
  }

  __device__ P padded_with(T padding, const P& values, int64_t column) const {
    if (column + P::kSize <= classes) return values;
    return P::of([&](int i) { return column + i < classes ? values.at[i] : padding; });
  }

  // Writes `result(class, its logit less the largest)` for each class.
  template <class Result>
  __device__ void write(Target out, Result result) const {
    for_thread_packs<P>(length, [&](int64_t column) {
      const P shifted = load<P>(logits, column) - largest;
      store(
          out, column,
          padded_with(0, P::of([&](int i) { return result(column + i, shifted.at[i]); }), column));
    });
  }
};

template <class P>
Grid grid_for_logits(const Logits& x) {
  return grid_for_rows(x.rows, x.classes / P::kSize / 4, kLargestBlock);
}

template <class P>
void softmax_rows(const Context& context, const Logits& x, bool logarithm, Target y) {
  using T = typename P::Value;
  for_each_task<kLargestBlock>(context, grid_for_logits<P>(x), [=] __device__(int64_t number) {
    const Row<P> row(x, number, x.classes);
    const T log_total = log(row.total);
    row.write(y + number * x.classes, [&](int64_t /*class*/, T shifted) {
      return logarithm ? shifted - log_total : exp(shifted) / row.total;
    });
  });
}

// Each of `losses`, `dlosses` and `dx` is optional.
template <class P>
void cross_entropy_rows(const Context& context, const Logits& x, const Labels& labels,
                        Target losses, Source dlosses, Target dx, HeadLogits head) {
  using T = typename P::Value;
  const FaultFlag flag = fault_flag(context, "cross_entropy");
  const auto sharp = static_cast<T>(1 - labels.smoothing);
  const auto uniform = static_cast<T>(labels.smoothing / static_cast<double>(head.classes));
  for_each_task<kLargestBlock>(context, grid_for_logits<P>(x), [=] __device__(int64_t number) {
    const int64_t label = labels.values[number];
    const int64_t first = number * x.classes;
    if (label == labels.ignore_index || label < 0 || label >= head.classes) {
      if (label != labels.ignore_index) raise(flag, Fault::label, label, head.classes);
      if (losses && threadIdx.x == 0) store_one(losses, number, T(0));
      if (dx)
        for_thread_packs<P>(x.classes,
                            [&](int64_t column) { store(dx, first + column, P::all(0)); });
      return;
    }
    const T own_logit = load_one<T>(x.values, first + label);
    const Row<P> row(x, number, head.classes);
    // Without smoothing, a masked logit of -inf must not turn the loss into NaN.
    const T spread = uniform > 0 ? uniform * block_sum(row.sum_of_logits) : 0;
    if (losses && threadIdx.x == 0)
      store_one(losses, number, log(row.total) - sharp * (own_logit - row.largest) - spread);
    if (!dx) return;
    __syncthreads();  // dx may be the logits, whose label's every thread has now read
    const T dloss = dlosses ? load_one<T>(dlosses, number) : static_cast<T>(head.gradient_scale);
    const T inverse_total = 1 / row.total;
    row.write(dx + first, [&](int64_t column, T shifted) {
      return dloss * (exp(shifted) * inverse_total - uniform - (column == label ? sharp : 0));
    });
  });
}

void cross_entropy(const Context& context, const Logits& x, const Labels& labels, Target losses,
                   Source dlosses, Target dx, HeadLogits head) {
  with_pack(x.values.dtype, can_vectorize(x.classes, {x.values, dx}), [&]<class P>(P) {
    cross_entropy_rows<P>(context, x, labels, losses, dlosses, dx, head);
  });
}

}  // namespace

void softmax(const Context& context, const Logits& x, bool logarithm, Target y) {
  with_pack(y.dtype, can_vectorize(x.classes, {x.values, y}),
            [&]<class P>(P) { softmax_rows<P>(context, x, logarithm, y); });
}

void cross_entropy_forward(const Context& context, const Logits& x, const Labels& labels,
                           Target losses, Target dx) {
  cross_entropy(context, x, labels, losses, {}, dx, {x.classes});
}

void head_cross_entropy(const Context& context, const Logits& x, HeadLogits head,
                        const Labels& labels, Target losses, Target dx) {
  cross_entropy(context, x, labels, losses, {}, dx, head);
}

void cross_entropy_backward(const Context& context, const Logits& x, const Labels& labels,
                            Source dlosses, Target dx) {
  cross_entropy(context, x, labels, {}, dlosses, dx, {x.classes});
}

}  // namespace stretto::kernels::cuda
