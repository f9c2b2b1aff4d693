// Layer normalization (Ba et al., 2016) of each row of x [rows, columns]. The forward pass can
// first compute x itself, as dropout(input) + residual, which saves a transformer block one launch.
// RMS normalization is the same with a mean of 0.
//
// A block takes a row, and its threads take interleaved Packs of it. The forward pass reads the row
// three times: for the mean, for the variance about that mean, and to write y. It saves the mean
// and 1 / deviation. dx needs two sums along the row, and is divided in the same way. The gradients
// of weight and bias are sums down the columns, which reduce.cuh spreads over blocks.
#include "kernels/cuda/random.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

// If `sum` has a result, that is n.x, and each thread first computes its own part of it.
template <class P>
void layer_norm_rows(const Context& context, const DeviceDropoutSum<P>& sum, const LayerNorm& n,
                     Source bias, double eps, Target y) {
  using T = typename P::Value;
  for_each_task(context, grid_for_rows(n.rows, n.columns / P::kSize), [=] __device__(int64_t row) {
    const int64_t first = row * n.columns;
    const int64_t sample = sum.y ? sum.samples.sample_of(row) : 0;
    T total = 0;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      if (sum.y) sum.write(sample, first + c);
      total += load<P>(n.x, first + c).sum();
    });
    const T mean = n.mean ? block_sum(total) / n.columns : 0;
    T squares = 0;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      const P centred = load<P>(n.x, first + c) - mean;
      squares += (centred * centred).sum();
    });
    const T scale = 1 / sqrt(block_sum(squares) / n.columns + static_cast<T>(eps));
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      store(y, first + c,
            (load<P>(n.x, first + c) - mean) * scale * load_or<P>(n.weight, c, 1) +
                load_or<P>(bias, c, 0));
    });
    if (threadIdx.x > 0) return;
    if (n.mean) n.mean.as<T>()[row] = mean;
    n.inverse_deviation.as<T>()[row] = scale;
  });
}

template <class P>
__device__ P standardised(const LayerNorm& n, int64_t row, int64_t column) {
  using T = typename P::Value;
  const T mean = n.mean ? n.mean.as<T>()[row] : 0;
  return (load<P>(n.x, row * n.columns + column) - mean) * n.inverse_deviation.as<T>()[row];
}

template <class P>
void layer_norm_input_gradient(const Context& context, const LayerNorm& n, Source dy, Target dx) {
  using T = typename P::Value;
  for_each_task(context, grid_for_rows(n.rows, n.columns / P::kSize), [=] __device__(int64_t row) {
    const auto gradient = [&](int64_t c) {
      return load<P>(dy, row * n.columns + c) * load_or<P>(n.weight, c, 1);
    };
    T offset = 0;
    T slope = 0;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      const P g = gradient(c);
      offset += g.sum();
      slope += (g * standardised<P>(n, row, c)).sum();
    });
    offset = n.mean ? block_sum(offset) / n.columns : 0;
    slope = block_sum(slope) / n.columns;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      store(dx, row * n.columns + c,
            (gradient(c) - offset - standardised<P>(n, row, c) * slope) *
                n.inverse_deviation.as<T>()[row]);
    });
  });
}

template <class P>
void layer_norm_weight_gradients(const Context& context, const LayerNorm& n, Source dy,
                                 Target dweight, Target dbias) {
  using Sums = TwoSums<P::kSize>;
  const auto term = [=] __device__(int64_t /*outer*/, int64_t row, int64_t pack) {
    const P g = load<P>(dy, row * n.columns + pack * P::kSize);
    return Sums::of(g * standardised<P>(n, row, pack * P::kSize), g);
  };
  const auto finish = [=] __device__(int64_t pack, const Sums& sums) {
    store_sums<P>(dweight, pack * P::kSize, sums.first);
    store_sums<P>(dbias, pack * P::kSize, sums.second);
  };
  reduce_axis(context, {1, n.rows, n.columns / P::kSize}, Sums{}, term, Plus{}, finish);
}

}  // namespace

void layer_norm_forward(const Context& context, const LayerNorm& norm, Source bias, double eps,
                        Target y) {
  with_pack(y.dtype, can_vectorize(norm.columns, {norm.x, norm.weight, bias, y}),
            [&]<class P>(P) { layer_norm_rows<P>(context, {}, norm, bias, eps, y); });
}

void residual_layer_norm(const Context& context, const DropoutSum& sum, const LayerNorm& norm,
                         Source bias, double eps, Target y) {
  const UploadedSequences samples(context, sum.samples);
  with_pack(y.dtype,
            can_vectorize(norm.columns, {sum.x, sum.residual, norm.x, norm.weight, bias, y}),
            [&]<class P>(P) { layer_norm_rows<P>(context, {sum, samples}, norm, bias, eps, y); });
}

void layer_norm_backward(const Context& context, const LayerNorm& norm, Source dy, Target dx,
                         Target dweight, Target dbias) {
  with_pack(dy.dtype, can_vectorize(norm.columns, {norm.x, norm.weight, dy, dx, dweight, dbias}),
            [&]<class P>(P) {
              if (dx) layer_norm_input_gradient<P>(context, norm, dy, dx);
              if (dweight || dbias)
                layer_norm_weight_gradients<P>(context, norm, dy, dweight, dbias);
            });
}

}  // namespace stretto::kernels::cuda
