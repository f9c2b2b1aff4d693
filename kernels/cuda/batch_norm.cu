// Batch normalization (Ioffe and Szegedy, 2015) of channels-last values x [rows, channels], fused
// with what follows it: y = activation((x - mean) / sqrt(variance + eps) * weight + bias +
// residual).
//
// In every kernel a thread takes one Pack of neighbouring channels down a run of rows, so those
// channels' factors are worked out once and stay in registers. The statistics and the gradients of
// weight and bias are sums down the rows, which reduce.cuh spreads over blocks. The backward pass
// recomputes the activation's input from x. With a residual and ReLU it reads a bit instead.
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

// Sums are taken about the first row, so that a large mean doesn't cancel the variance.
template <class P>
void batch_norm_moments(const Context& context, Source x, int64_t rows, int64_t channels,
                        Target mean, Target variance) {
  using Sums = ColumnSums<P::kSize, 2>;
  const auto of_run = [=] __device__(RowRun run, int64_t channel) {
    const P origin = load<P>(x, channel);
    P sum = P::all(0);
    P squares = P::all(0);
    run.for_each([&](int64_t row) {
      const P offset = load<P>(x, row * channels + channel) - origin;
      sum = sum + offset;
      squares = multiply_add(offset, offset, squares);
    });
    return Sums::of(sum, squares);
  };
  const auto finish = [=] __device__(int64_t channel, const Sums& sums) {
    const auto offset = sums.at[0] * (1.0 / rows);
    store_sums<P>(mean, channel, widened(load<P>(x, channel)) + offset);
    store_sums<P>(variance, channel, sums.at[1] * (1.0 / rows) - offset * offset);
  };
  sum_down_rows<P, Sums>(context, rows, channels, of_run, finish);
}

// The norm of a Pack of channels.
template <class P>
struct Channels {
  const BatchNorm& n;
  int64_t first;
  P mean = load<P>(n.mean, first);
  P inverse_deviation = inverse_root(load<P>(n.variance, first));
  P scale = load_or<P>(n.weight, first, 1) * inverse_deviation;
  P bias = load_or<P>(n.bias, first, 0);

  __device__ P inverse_root(const P& variance) const {
    return P::of(
        [&](int i) { return 1 / sqrt(variance.at[i] + static_cast<typename P::Value>(n.eps)); });
  }
  __device__ int64_t index(int64_t row) const { return row * n.channels + first; }
  __device__ P centred(int64_t row) const { return load<P>(n.x, index(row)) - mean; }
  __device__ P activation_input(int64_t row, const P& x) const {
    const P normed = multiply_add(x, scale, bias);
    return n.residual ? normed + load<P>(n.residual, index(row)) : normed;
  }
  __device__ std::uint8_t& relu_bits(int64_t row) const {
    return n.relu_mask[row * relu_mask_bytes(n.channels) + first / 8];
  }

  // At the activation's input. `x` is centred.
  __device__ P gradient(int64_t row, const P& x, Source dy) const {
    const P given = load<P>(dy, index(row));
    if (n.relu_mask == nullptr)
      return activate_backward(n.activation, given, activation_input(row, x));
    const unsigned bits = relu_bits(row) >> first % 8;
    return P::of([&](int i) { return (bits >> i & 1U) != 0 ? given.at[i] : 0; });
  }
};

template <class P>
void batch_norm_apply(const Context& context, const BatchNorm& n, Target y) {
  for_each_row_run<P>(context, n.rows, n.channels, [=] __device__(RowRun run, int64_t channel) {
    const Channels<P> c{n, channel};
    run.for_each([&](int64_t row) {
      const P input = c.activation_input(row, c.centred(row));
      store(y, c.index(row), activate(n.activation, input));
      if (n.relu_mask == nullptr) return;
      unsigned bits = 0;
#pragma unroll
      for (int i = 0; i < P::kSize; ++i) bits |= (input.at[i] <= 0 ? 0U : 1U) << i;
      c.relu_bits(row) = static_cast<std::uint8_t>(bits);
    });
  });
}

template <class P>
void batch_norm_gradients(const Context& context, const BatchNorm& n, const BatchNormGradients& g) {
  using T = typename P::Value;
  using Sums = ColumnSums<P::kSize, 2>;
  const Scratch<T> scratch(context, 2 * n.channels);
  const Target dweight = g.dweight ? g.dweight : Target{scratch.data(), dtype_of<T>()};
  const Target dbias = g.dbias ? g.dbias : Target{scratch.data() + n.channels, dtype_of<T>()};
  const auto of_run = [=] __device__(RowRun run, int64_t channel) {
    const Channels<P> c{n, channel};
    P along_x = P::all(0);
    P sum = P::all(0);
    run.for_each([&](int64_t row) {
      const P x = c.centred(row);
      const P gradient = c.gradient(row, x, g.dy);
      along_x = multiply_add(gradient, x, along_x);
      sum = sum + gradient;
    });
    return Sums::of(along_x, sum);
  };
  const auto finish = [=] __device__(int64_t channel, const Sums& sums) {
    store_sums<P>(dweight, channel,
                  sums.at[0] * widened(Channels<P>{n, channel}.inverse_deviation));
    store_sums<P>(dbias, channel, sums.at[1]);
  };
  sum_down_rows<P, Sums>(context, n.rows, n.channels, of_run, finish);
  if (!g.dx && !g.dresidual) return;

  const T share = T(1) / static_cast<T>(n.rows);
  for_each_row_run<P>(context, n.rows, n.channels, [=] __device__(RowRun run, int64_t channel) {
    const Channels<P> c{n, channel};
    const P offset = load<P>(dbias, channel) * share;
    const P slope = load<P>(dweight, channel) * c.inverse_deviation * share;
    run.for_each([&](int64_t row) {
      const P x = c.centred(row);
      P gradient = c.gradient(row, x, g.dy);
      if (g.dresidual) store(g.dresidual, c.index(row), gradient);
      if (g.through_moments) gradient = gradient - multiply_add(x, slope, offset);
      if (g.dx) store(g.dx, c.index(row), gradient * c.scale);
    });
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
  static_assert(kVector == 8, "a Pack's bits of the mask are one byte");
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
