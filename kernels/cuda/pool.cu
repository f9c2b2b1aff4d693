// Max pooling and average pooling of channels-last images.
//
// In a forward pass, a thread takes one Pack of an output pixel's channels and loops over its
// window. Max pooling also saves which tap held the maximum. Windows may overlap, so in a backward
// pass a thread takes a Pack of an input pixel, and gathers from every window that covers it. That
// needs no atomics.
#include "kernels/cuda/pixels.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class P>
using Taps = Pack<int64_t, P::kSize>;

template <class P>
void max_forward(const Context& context, const MaxPool& p, Source x, Target y, Target winners) {
  const int64_t height = p.rows.out();
  const int64_t width = p.columns.out();
  for_each_index(context, p.batch * height * width * p.channels / P::kSize,
                 [=] __device__(int64_t pack) {
                   const Place output(pack * P::kSize, height, width, p.channels);
                   P best = P::all(-INFINITY);
                   Taps<P> taps = Taps<P>::all(-1);
                   for_each_input(p.rows, p.columns, output, [&](int64_t tap, int64_t pixel) {
                     const P values = load<P>(x, pixel * p.channels + output.channel);
#pragma unroll
                     for (int i = 0; i < P::kSize; ++i) {
                       if (taps.at[i] >= 0 && !(best.at[i] < values.at[i] || is_nan(values.at[i])))
                         continue;
                       best.at[i] = values.at[i];
                       taps.at[i] = tap;
                     }
                   });
                   store(y, pack * P::kSize, best);
                   if (winners) store<Types::any>(winners, pack * P::kSize, taps);
                 });
}

template <class P>
void max_backward(const Context& context, const MaxPool& p, Source dy, Source winners, Target dx) {
  const int64_t height = p.rows.out();
  const int64_t width = p.columns.out();
  for_each_index(
      context, p.batch * p.rows.in * p.columns.in * p.channels / P::kSize,
      [=] __device__(int64_t pack) {
        const Place input(pack * P::kSize, p.rows.in, p.columns.in, p.channels);
        P sum = P::all(0);
        for_each_output(p.rows, p.columns, height, width, input, [&](int64_t tap, int64_t pixel) {
          const Taps<P> taps =
              load<Taps<P>, Types::any>(winners, pixel * p.channels + input.channel);
          const P gradient = load<P>(dy, pixel * p.channels + input.channel);
          sum = sum + P::of([&](int i) { return taps.at[i] == tap ? gradient.at[i] : 0; });
        });
        store(dx, pack * P::kSize, sum);
      });
}

template <class P>
void average_forward(const Context& context, const AveragePool& p, Source x, Target y) {
  using T = typename P::Value;
  const int64_t height = p.rows.out();
  const int64_t width = p.columns.out();
  for_each_index(
      context, p.batch * height * width * p.channels / P::kSize, [=] __device__(int64_t pack) {
        const Place output(pack * P::kSize, height, width, p.channels);
        const int64_t top = p.rows.begin(output.row);
        const int64_t left = p.columns.begin(output.column);
        const Window rows{p.rows.window.in, p.rows.end(output.row) - top, 0, -top};
        const Window columns{p.columns.window.in, p.columns.end(output.column) - left, 0, -left};
        P sum = P::all(0);
        for_each_input(rows, columns, output, [&](int64_t /*tap*/, int64_t pixel) {
          sum = sum + load<P>(x, pixel * p.channels + output.channel);
        });
        store(y, pack * P::kSize, sum * (T(1) / (rows.taps * columns.taps)));
      });
}

// The first of a side's windows that reaches beyond a position.
__device__ int64_t first_holding(const AverageWindow& side, int64_t outputs, int64_t position) {
  return partition_point(outputs, [&](int64_t output) { return side.end(output) <= position; });
}

template <class P>
void average_backward(const Context& context, const AveragePool& p, Source dy, Target dx) {
  using T = typename P::Value;
  const int64_t height = p.rows.out();
  const int64_t width = p.columns.out();
  for_each_index(context, p.batch * p.image_size() / P::kSize, [=] __device__(int64_t pack) {
    const Place input(pack * P::kSize, p.rows.window.in, p.columns.window.in, p.channels);
    const int64_t first_column = first_holding(p.columns, width, input.column);
    P sum = P::all(0);
    for (int64_t r = first_holding(p.rows, height, input.row);
         r < height && p.rows.begin(r) <= input.row; ++r) {
      for (int64_t c = first_column; c < width && p.columns.begin(c) <= input.column; ++c) {
        const int64_t area =
            (p.rows.end(r) - p.rows.begin(r)) * (p.columns.end(c) - p.columns.begin(c));
        sum = sum +
              load<P>(dy, ((input.image * height + r) * width + c) * p.channels + input.channel) *
                  (T(1) / area);
      }
    }
    store(dx, pack * P::kSize, sum);
  });
}

}  // namespace

void max_pool_forward(const Context& context, const MaxPool& pool, Source x, Target y,
                      Target winners) {
  with_pack(x.dtype, can_vectorize(pool.channels, {x, y, winners}),
            [&]<class P>(P) { max_forward<P>(context, pool, x, y, winners); });
}

void max_pool_backward(const Context& context, const MaxPool& pool, Source dy, Source winners,
                       Target dx) {
  with_pack(dy.dtype, can_vectorize(pool.channels, {dy, winners, dx}),
            [&]<class P>(P) { max_backward<P>(context, pool, dy, winners, dx); });
}

void average_pool_forward(const Context& context, const AveragePool& pool, Source x, Target y) {
  with_pack(x.dtype, can_vectorize(pool.channels, {x, y}),
            [&]<class P>(P) { average_forward<P>(context, pool, x, y); });
}

void average_pool_backward(const Context& context, const AveragePool& pool, Source dy, Target dx) {
  with_pack(dy.dtype, can_vectorize(pool.channels, {dy, dx}),
            [&]<class P>(P) { average_backward<P>(context, pool, dy, dx); });
}

}  // namespace stretto::kernels::cuda
