#include "kernels/layer_norm.h"

#include "autograd/ops/common.h"

namespace stretto {

using detail::conformed;
using detail::memory;

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  detail::require_floating("layer_norm", input);
  const int64_t leading = input.dim() - normalized_shape.size();
  if (normalized_shape.empty() || leading < 0 ||
      input.shape().slice(leading, input.dim()) != normalized_shape) {
    fail<ShapeError>(
        "layer_norm: the input's last sizes must equal normalized_shape; got input {} and {}.",
        input.shape(), normalized_shape);
  }
  detail::require_shape("layer_norm", "weight", weight, normalized_shape, input);
  detail::require_shape("layer_norm", "bias", bias, normalized_shape, input);
  if (!(eps >= 0)) fail<ValueError>("layer_norm: eps must not be negative; got {}.", eps);

  const TensorOptions wide{kernels::compute_type(input.dtype()), input.device()};
  const int64_t rows = input.shape().slice(0, leading).numel();
  const auto describe = [rows, columns = normalized_shape.numel()](Saved t) {
    return kernels::LayerNorm{rows,         columns,      memory(t[0]),
                              memory(t[1]), memory(t[2]), memory(t[3])};
  };
  const std::vector<Tensor> kept =
      save(conformed(input, input.dtype()), conformed(weight, *wide.dtype), empty({rows}, wide),
           empty({rows}, wide));
  const Tensor offset = conformed(bias, *wide.dtype);
  const Tensor y = empty(input.shape(), options_of(input));
  kernels::layer_norm_forward(detail::context("layer_norm", y.device()), describe(kept),
                              memory(offset), eps, memory(y));

  return record("layer_norm", y, {input, weight, bias}, kept,
                [=](const Tensor& gradient, Saved saved, Needs needs) {
                  const Tensor dy = conformed(gradient, gradient.dtype());
                  Grads grads{needs[0] ? empty(dy.shape(), options_of(dy)) : Tensor(),
                              needs[1] ? empty(normalized_shape, wide) : Tensor(),
                              needs[2] ? empty(normalized_shape, wide) : Tensor()};
                  kernels::layer_norm_backward(detail::context("layer_norm", dy.device()),
                                               describe(saved), memory(dy), memory(grads[0]),
                                               memory(grads[1]), memory(grads[2]));
                  return grads;
                });
}

}  // namespace stretto
