#include "autograd/ops/common.h"

namespace stretto {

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
        return Grads{needs[0] ? detail::map(kOp, slope, dtype, {dy, saved[0], saved[1]}) : Tensor(),
                     needs[1] ? detail::map(kOp, product, dtype, {saved[0], dy}) : Tensor()};
      },
      forward);
}

}  // namespace stretto
