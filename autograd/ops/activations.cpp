// The activations that are composed from other ops. unary.cpp has those with kernels.
#include "autograd/ops/common.h"

namespace stretto {

// Unlike `clamp`, it passes no gradient at the limits themselves.
Tensor hardtanh(const Tensor& x, double low, double high) {
  if (!(low <= high))
    fail<ValueError>("hardtanh: low must not exceed high; got {} and {}.", low, high);
  const Tensor y = clamp(x.detach(), low, high);
  return record("hardtanh", y, {x}, save(y), [=](const Tensor& dy, Saved saved, Needs /*needs*/) {
    return Grads{where((saved[0] > low) & (saved[0] < high), dy, 0)};
  });
}

Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }

Tensor hardsigmoid(const Tensor& x) {
  return detail::composed([](const Tensor& v) { return hardtanh(v, -3, 3) / 6 + 0.5; }, x);
}

Tensor hardswish(const Tensor& x) {
  return detail::composed([](const Tensor& v) { return v * hardsigmoid(v); }, x);
}

// The clamp keeps exp from overflowing on the side that isn't chosen.
Tensor elu(const Tensor& x, double alpha) {
  return detail::composed(
      [=](const Tensor& v) { return where(v > 0, v, alpha * expm1(clamp_max(v, 1))); }, x);
}

Tensor celu(const Tensor& x, double alpha) {
  if (!(alpha > 0)) fail<ValueError>("celu: alpha must be positive; got {}.", alpha);
  return detail::composed([=](const Tensor& v) { return alpha * elu(v / alpha); }, x);
}

Tensor selu(const Tensor& x) {
  constexpr double kScale = 1.0507009873554805,
                   kAlpha = 1.6732632423543772;  // Klambauer et al., 2017
  return detail::composed([](const Tensor& v) { return kScale * elu(v, kAlpha); }, x);
}

Tensor mish(const Tensor& x) {
  return detail::composed([](const Tensor& v) { return v * tanh(softplus(v)); }, x);
}

Tensor logsigmoid(const Tensor& x) { return -softplus(-x); }

Tensor prelu(const Tensor& x, const Tensor& weight) {
  Shape slopes = Shape::filled(x.dim(), 1);
  if (weight.numel() != 1 && (x.dim() < 2 || weight.shape() != Shape{x.size(1)}))
    fail<ShapeError>("prelu: needs one slope, or one for each channel of {}; got {}.", x.shape(),
                     weight.shape());
  if (weight.numel() != 1) slopes[1] = x.size(1);
  return where(x > 0, x, x * weight.reshape(slopes).to(x.dtype()));
}

Tensor glu(const Tensor& x, int64_t dim) {
  const int64_t size = x.size(detail::wrap_dim("glu", dim, x.dim()));
  if (size % 2 != 0) fail<ShapeError>("glu: dimension {} of {} must be even.", dim, x.shape());
  return x.slice(dim, 0, size / 2) * sigmoid(x.slice(dim, size / 2, size));
}

}  // namespace stretto
