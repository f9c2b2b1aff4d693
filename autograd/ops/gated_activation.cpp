#include "autograd/ops/common.h"
#include "kernels/cuda/cuda.h"

namespace stretto {
namespace {

// Both in one pass.
Grads gated_gradients_on_gpu(Activation activation, const Tensor& dy, Saved halves) {
  const auto dense = [&](const Tensor& x) { return detail::conformed(x, dy.dtype()); };
  Grads grads{empty(dy.shape(), options_of(dy)), empty(dy.shape(), options_of(dy))};
  kernels::cuda::gated_activation_backward(
      KernelCall("gated_activation", dy.device()),
      {dy.numel(), activation, array_of(dense(dy)), array_of(dense(halves[0])),
       array_of(dense(halves[1])), array_of(grads[0]), array_of(grads[1])});
  return grads;
}

}  // namespace

Tensor gated_activation(const Tensor& gate, const Tensor& up, Activation activation) {
  if (detail::is_tracing()) return activate(gate, activation) * up;
  using kernels::MapOp;
  constexpr const char* kOp = "gated_activation";
  detail::require_floating(kOp, gate);
  detail::require_shape(kOp, "other half", up, gate.shape(), gate);
  if (activation != Activation::silu && activation != Activation::gelu_tanh)
    return activate(gate, activation) * up;
  const MapOp product = activation == Activation::silu ? MapOp::swiglu : MapOp::geglu;
  const MapOp slope =
      activation == Activation::silu ? MapOp::swiglu_backward : MapOp::geglu_backward;
  const DType dtype = result_type({gate, up});
  const auto forward = [=](Saved halves) {
    return detail::map(kOp, product, dtype, {halves[0], halves[1]});
  };
  const std::vector<Tensor> halves = save(gate, up);
  return record(
      kOp, forward(halves), halves, halves,
      [=](const Tensor& dy, Saved saved, Needs needs) {
        if (detail::is_gpu(dy.device())) return gated_gradients_on_gpu(activation, dy, saved);
        return Grads{needs[0] ? detail::map(kOp, slope, dtype, {dy, saved[0], saved[1]}) : Tensor(),
                     needs[1] ? detail::map(kOp, product, dtype, {saved[0], dy}) : Tensor()};
      },
      forward);
}

}  // namespace stretto
