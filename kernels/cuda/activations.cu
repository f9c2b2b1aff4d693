// The gradients of activations, fused with what else reads the same values.
//
// After a linear layer, the activation's gradient is summed down the rows for the bias while it is
// in registers: see reduce.cuh. In a gated activation such as SwiGLU (Shazeer, 2020), a thread
// takes one Pack and writes the gradients of both halves.
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class P>
void activation_and_bias_gradients(const Context& context, const BiasGradient& g) {
  using Sums = ColumnSums<P::kSize, 1>;
  const auto of_run = [=] __device__(RowRun run, int64_t column) {
    P sum = P::all(0);
    run.for_each([&](int64_t row) {
      const int64_t index = row * g.columns + column;
      P gradient = load<P>(g.dy, index);
      if (g.activation != Activation::none) {
        gradient = activate_backward(g.activation, gradient, load<P>(g.z, index));
        store(g.dz, index, gradient);
      }
      sum = sum + gradient;
    });
    return Sums::of(sum);
  };
  const auto finish = [=] __device__(int64_t column, const Sums& sums) {
    store_sums<P>(g.dbias, column, sums.at[0]);
  };
  sum_down_rows<P, Sums>(context, g.rows, g.columns, of_run, finish);
}

template <class P>
void gated_gradients(const Context& context, const GatedGradients& g) {
  for_each_index(context, g.count / P::kSize, [=] __device__(int64_t pack) {
    const int64_t index = pack * P::kSize;
    const P dy = load<P>(g.dy, index);
    const P gate = load<P>(g.gate, index);
    store(g.dgate, index, activate_backward(g.activation, dy * load<P>(g.up, index), gate));
    store(g.dup, index, activate(g.activation, gate) * dy);
  });
}

}  // namespace

void bias_gradient(const Context& context, const BiasGradient& g) {
  with_pack(g.dy.dtype, can_vectorize(g.columns, {g.dy, g.z, g.dz, g.dbias}),
            [&]<class P>(P) { activation_and_bias_gradients<P>(context, g); });
}

void gated_activation_backward(const Context& context, const GatedGradients& g) {
  with_pack(g.dy.dtype, can_vectorize(g.count, {g.dy, g.gate, g.up, g.dgate, g.dup}),
            [&]<class P>(P) { gated_gradients<P>(context, g); });
}

}  // namespace stretto::kernels::cuda
