// Element-wise functions of one tensor, activations among them.
#include <numbers>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::map;
using detail::real_type;
using kernels::MapOp;

// Maps dy and one saved tensor to dx.
using Slope = Tensor (*)(const Tensor& dy, const Tensor& saved);

Tensor record_unary(const char* name, const Tensor& y, const Tensor& x, const Tensor& kept,
                    Slope slope) {
  return record(name, y, {x}, save(kept), [slope](const Tensor& dy, Saved saved, Needs /*needs*/) {
    return Grads{slope(dy, saved[0])};
  });
}

// A real-valued function whose gradient is written in terms of its input.
Tensor from_input(const char* name, MapOp op, const Tensor& x, Slope slope) {
  return record_unary(name, map(name, op, real_type(x.dtype()), {x}), x, x, slope);
}

// The same in terms of its output, which the next op often keeps anyway.
Tensor from_output(const char* name, MapOp op, const Tensor& x, Slope slope) {
  const Tensor y = map(name, op, real_type(x.dtype()), {x});
  return record_unary(name, y, x, y, slope);
}

// A gradient that is one kernel.
template <MapOp kOp>
Tensor kernel_slope(const Tensor& dy, const Tensor& saved) {
  return map("backward", kOp, dy.dtype(), {dy, saved});
}

Tensor flat_slope(const Tensor& dy, const Tensor& /*saved*/) { return zeros_like(dy); }

Tensor rounded(const char* name, MapOp op, const Tensor& x) {
  return record_unary(name, map(name, is_floating(x.dtype()) ? op : MapOp::copy, x.dtype(), {x}), x,
                      {}, flat_slope);
}

}  // namespace

Tensor neg(const Tensor& x) {
  if (x.dtype() == DType::boolean) fail<DTypeError>("neg: doesn't take bool. Use logical_not.");
  return record_unary("neg", map("neg", MapOp::neg, x.dtype(), {x}), x, {},
                      [](const Tensor& dy, const Tensor& /*saved*/) { return -dy; });
}

Tensor abs(const Tensor& x) {
  return record_unary("abs", map("abs", MapOp::abs, x.dtype(), {x}), x, x,
                      [](const Tensor& dy, const Tensor& x) { return dy * sign(x); });
}

Tensor sign(const Tensor& x) {
  return record_unary("sign", map("sign", MapOp::sign, x.dtype(), {x}), x, {}, flat_slope);
}

Tensor square(const Tensor& x) {
  return record_unary("square", map("square", MapOp::mul, x.dtype(), {x, x}), x, x,
                      [](const Tensor& dy, const Tensor& x) { return 2 * dy * x; });
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }

Tensor sqrt(const Tensor& x) {
  return from_output("sqrt", MapOp::sqrt, x,
                     [](const Tensor& dy, const Tensor& y) { return dy / (2 * y); });
}

Tensor rsqrt(const Tensor& x) {
  return from_output("rsqrt", MapOp::rsqrt, x,
                     [](const Tensor& dy, const Tensor& y) { return -0.5 * dy * pow(y, 3); });
}

Tensor exp(const Tensor& x) { return from_output("exp", MapOp::exp, x, kernel_slope<MapOp::mul>); }

Tensor expm1(const Tensor& x) {
  return from_output("expm1", MapOp::expm1, x,
                     [](const Tensor& dy, const Tensor& y) { return dy * (y + 1); });
}

Tensor log(const Tensor& x) { return from_input("log", MapOp::log, x, kernel_slope<MapOp::div>); }

Tensor log1p(const Tensor& x) {
  return from_input("log1p", MapOp::log1p, x,
                    [](const Tensor& dy, const Tensor& x) { return dy / (x + 1); });
}

Tensor log2(const Tensor& x) { return log(x) / std::numbers::ln2; }
Tensor log10(const Tensor& x) { return log(x) / std::numbers::ln10; }

Tensor sin(const Tensor& x) {
  return from_input("sin", MapOp::sin, x,
                    [](const Tensor& dy, const Tensor& x) { return dy * cos(x); });
}

Tensor cos(const Tensor& x) {
  return from_input("cos", MapOp::cos, x,
                    [](const Tensor& dy, const Tensor& x) { return -dy * sin(x); });
}

Tensor erf(const Tensor& x) {
  return from_input("erf", MapOp::erf, x, [](const Tensor& dy, const Tensor& x) {
    return dy * exp(-square(x)) * (2 * std::numbers::inv_sqrtpi);
  });
}

Tensor floor(const Tensor& x) { return rounded("floor", MapOp::floor, x); }
Tensor ceil(const Tensor& x) { return rounded("ceil", MapOp::ceil, x); }
Tensor round(const Tensor& x) { return rounded("round", MapOp::round, x); }
Tensor trunc(const Tensor& x) { return rounded("trunc", MapOp::trunc, x); }

Tensor tanh(const Tensor& x) {
  return from_output("tanh", MapOp::tanh, x, kernel_slope<MapOp::tanh_backward>);
}

Tensor sigmoid(const Tensor& x) {
  return from_output("sigmoid", MapOp::sigmoid, x, kernel_slope<MapOp::sigmoid_backward>);
}

Tensor relu(const Tensor& x) {
  if (!is_floating(x.dtype())) return clamp_min(x, 0);
  return from_output("relu", MapOp::relu, x, kernel_slope<MapOp::relu_backward>);
}

Tensor gelu(const Tensor& x) {
  return from_input("gelu", MapOp::gelu, x, kernel_slope<MapOp::gelu_backward>);
}

Tensor gelu_tanh(const Tensor& x) {
  return from_input("gelu_tanh", MapOp::gelu_tanh, x, kernel_slope<MapOp::gelu_tanh_backward>);
}

Tensor silu(const Tensor& x) {
  return from_input("silu", MapOp::silu, x, kernel_slope<MapOp::silu_backward>);
}

Tensor softplus(const Tensor& x) {
  return from_input("softplus", MapOp::softplus, x,
                    [](const Tensor& dy, const Tensor& x) { return dy * sigmoid(x); });
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  const Tensor y = map("leaky_relu", MapOp::leaky_relu, real_type(x.dtype()), {x, negative_slope});
  return record("leaky_relu", y, {x}, save(x), [=](const Tensor& dy, Saved saved, Needs /*needs*/) {
    return Grads{
        map("leaky_relu", MapOp::leaky_relu_backward, dy.dtype(), {dy, saved[0], negative_slope})};
  });
}

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::relu: return relu(x);
    case Activation::gelu: return gelu(x);
    case Activation::gelu_tanh: return gelu_tanh(x);
    case Activation::silu: return silu(x);
    default: return x;
  }
}

Tensor Tensor::abs() const { return stretto::abs(*this); }
Tensor Tensor::square() const { return stretto::square(*this); }
Tensor Tensor::sqrt() const { return stretto::sqrt(*this); }
Tensor Tensor::exp() const { return stretto::exp(*this); }
Tensor Tensor::log() const { return stretto::log(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return stretto::pow(*this, exponent); }

}  // namespace stretto
