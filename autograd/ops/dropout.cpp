#include "autograd/ops/common.h"
#include "tensor/draws.h"

namespace stretto {

Tensor dropout(const Tensor& x, double p, bool training) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("dropout: p must be from 0 to 1; got {}.", p);
  if (!training || p == 0) return x;
  detail::require_floating("dropout", x);
  // The mask is drawn again for the gradient, so nothing is saved.
  const auto masked = [p, draws = detail::next_draws(true)](const Tensor& values) {
    const Tensor uniform = draws.uniform(values.shape(), values.device());
    return detail::map("dropout", kernels::MapOp::dropout, values.dtype(), {values, uniform, p});
  };
  return record(
      "dropout", masked(x), {x}, {},
      [masked](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads{masked(dy)}; });
}

}  // namespace stretto
