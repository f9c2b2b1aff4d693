// Batch normalization (Ioffe and Szegedy, 2015) of channels-last values x [rows, channels], fused
// with what follows it: y = activation((x - mean) / sqrt(variance + eps) * weight + bias +
// residual).
//
// The statistics and the gradients of weight and bias are sums down the rows, in f64, which
// reduce.cuh spreads over blocks. y and dx are element-wise: a thread takes one Pack of
// neighbouring channels. The backward pass recomputes the activation's input from x, so it need not
// be saved.
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

// Sums are taken about the first row, so that a large mean doesn't cancel the variance.
template <class P>
void batch_norm_moments(const Context& context, Source x, int64_t rows, int64_t channels,
                        Target mean, Target variance) {
  using Sums = TwoSums<P::kSize>;
  const auto term = [=] __device__(int64_t /*outer*/, int64_t row, int64_t pack) {
    const Sums both =
        Sums::of(load<P>(x, row * channels + pack * P::kSize), load<P>(x, pack * P::kSize));
    const auto offset = both.first - both.second;
    return Sums{offset, offset * offset};
  };
  const auto finish = [=] __device__(int64_t pack, const Sums& sums) {
    const P origin = load<P>(x, pack * P::kSize);
    const auto offset = sums.first * (1.0 / rows);
    store_sums<P>(mean, pack * P::kSize, Sums::of(origin, origin).first + offset);
    store_sums<P>(variance, pack * P::kSize, sums.second * (1.0 / rows) - offset * offset);
  };
  reduce_axis(context, {1, rows, channels / P::kSize}, Sums{}, term, Plus{}, finish);
}

// The values at `index`, whose first channel is `channel`, on their way through the norm.
template <class P>
struct Normed {
  P scale;  // the weight over the deviation
  P standardised;
  P activation_input;

  __device__ Normed(const BatchNorm& n, int64_t index, int64_t channel) {
    const P variance = load<P>(n.variance, channel);
    const P inverse = P::of(
        [&](int i) { return 1 / sqrt(variance.at[i] + static_cast<typename P::Value>(n.eps)); });
    const P weight = load_or<P>(n.weight, channel, 1);
    scale = weight * inverse;
    standardised = (load<P>(n.x, index) - load<P>(n.mean, channel)) * inverse;
    activation_input =
        standardised * weight + load_or<P>(n.bias, channel, 0) + load_or<P>(n.residual, index, 0);
  }

  __device__ P gradient(Activation activation, const P& dy) const {
    return P::of(
        [&](int i) { return activate_backward(activation, dy.at[i], activation_input.at[i]); });
  }
};

template <class P>
void batch_norm_apply(const Context& context, const BatchNorm& n, Target y) {
  for_each_index(context, n.rows * n.channels / P::kSize, [=] __device__(int64_t pack) {
    int64_t row = pack * P::kSize;
    const Normed<P> x(n, pack * P::kSize, take(row, n.channels));
    store(y, pack * P::kSize,
          P::of([&](int i) { return activate(n.activation, x.activation_input.at[i]); }));
  });
}

template <class P>
void batch_norm_gradients(const Context& context, const BatchNorm& n, const BatchNormGradients& g) {
  using T = typename P::Value;
  using Sums = TwoSums<P::kSize>;
  const Scratch<T> scratch(context, 2 * n.channels);
  const Target dweight = g.dweight ? g.dweight : Target{scratch.data(), dtype_of<T>()};
  const Target dbias = g.dbias ? g.dbias : Target{scratch.data() + n.channels, dtype_of<T>()};
  const auto term = [=] __device__(int64_t /*outer*/, int64_t row, int64_t pack) {
    const int64_t index = row * n.channels + pack * P::kSize;
    const Normed<P> x(n, index, pack * P::kSize);
    const P gradient = x.gradient(n.activation, load<P>(g.dy, index));
    return Sums::of(gradient * x.standardised, gradient);
  };
  const auto finish = [=] __device__(int64_t pack, const Sums& sums) {
    store_sums<P>(dweight, pack * P::kSize, sums.first);
    store_sums<P>(dbias, pack * P::kSize, sums.second);
  };
  reduce_axis(context, {1, n.rows, n.channels / P::kSize}, Sums{}, term, Plus{}, finish);
  if (!g.dx && !g.dresidual) return;

  for_each_index(context, n.rows * n.channels / P::kSize, [=] __device__(int64_t pack) {
    const int64_t index = pack * P::kSize;
    int64_t row = index;
    const int64_t channel = take(row, n.channels);
    const Normed<P> x(n, index, channel);
    P gradient = x.gradient(n.activation, load<P>(g.dy, index));
    if (g.dresidual) store(g.dresidual, index, gradient);
    if (g.through_moments)
      gradient = gradient - (load<P>(dbias, channel) + load<P>(dweight, channel) * x.standardised) *
                                (T(1) / n.rows);
    if (g.dx) store(g.dx, index, gradient * x.scale);
  });
}

bool can_vectorize_norm(const BatchNorm& n) {
  return can_vectorize(n.channels, {n.x, n.mean, n.variance, n.weight, n.bias, n.residual});
}

}  // namespace

void channel_moments(const Context& context, Source x, int64_t rows, int64_t channels, Target mean,
                     Target variance) {
  with_pack(x.dtype, can_vectorize(channels, {x, mean, variance}),
            [&]<class P>(P) { batch_norm_moments<P>(context, x, rows, channels, mean, variance); });
}

void batch_norm_forward(const Context& context, const BatchNorm& norm, Target y) {
  with_pack(y.dtype, can_vectorize_norm(norm) && can_vectorize(0, {y}),
            [&]<class P>(P) { batch_norm_apply<P>(context, norm, y); });
}

void batch_norm_backward(const Context& context, const BatchNorm& norm,
                         const BatchNormGradients& g) {
  with_pack(
      norm.x.dtype,
      can_vectorize_norm(norm) && can_vectorize(0, {g.dy, g.dx, g.dweight, g.dbias, g.dresidual}),
      [&]<class P>(P) { batch_norm_gradients<P>(context, norm, g); });
}

}  // namespace stretto::kernels::cuda
