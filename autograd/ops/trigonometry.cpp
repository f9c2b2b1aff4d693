// The trigonometric and hyperbolic functions that have no kernel of their own. The inverse ones all
// come from atan2, or from a logarithm.
#include <numbers>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using Function = Tensor (*)(const Tensor& x);

// A formula that keeps a value's digits often has branches or kinks, so the slope has its own.
Tensor with_slope(const char* name, const Tensor& x, Function value, Function slope) {
  return record(name, detail::composed(value, x.detach()), {x}, save(x),
                [slope](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  return Grads{dy * detail::composed(slope, saved[0])};
                });
}

// sqrt(1 - x^2), without the cancellation near 1.
Tensor other_leg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

// Beyond this, 1 + x^2 rounds to x^2, which may then overflow.
constexpr double kHugeArgument = 1e9;

}  // namespace

Tensor atan2(const Tensor& y, const Tensor& x) {
  const Tensor angle =
      detail::map("atan2", kernels::MapOp::atan2, detail::real_type(result_type({y, x})), {y, x});
  return record("atan2", angle, {y, x}, save(y, x),
                [](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  const DType wide = kernels::compute_type(dy.dtype());
                  const Tensor squares = square(saved[0].to(wide)) + square(saved[1].to(wide));
                  const Tensor scale = where(squares == 0, 0, dy / squares);
                  return Grads{scale * saved[1], -scale * saved[0]};
                });
}

Tensor tan(const Tensor& x) {
  return with_slope(
      "tan", x, [](const Tensor& v) { return sin(v) / cos(v); },
      [](const Tensor& v) { return 1 / square(cos(v)); });
}

Tensor asin(const Tensor& x) {
  return with_slope(
      "asin", x, [](const Tensor& v) { return atan2(v, other_leg(v)); },
      [](const Tensor& v) { return 1 / other_leg(v); });
}

Tensor acos(const Tensor& x) {
  return with_slope(
      "acos", x, [](const Tensor& v) { return atan2(other_leg(v), v); },
      [](const Tensor& v) { return -1 / other_leg(v); });
}

Tensor atan(const Tensor& x) { return atan2(x, ones({}, options_of(x))); }

Tensor sinh(const Tensor& x) {
  return with_slope("sinh", x, [](const Tensor& v) { return (expm1(v) - expm1(-v)) / 2; }, cosh);
}

Tensor cosh(const Tensor& x) {
  return with_slope("cosh", x, [](const Tensor& v) { return (exp(v) + exp(-v)) / 2; }, sinh);
}

Tensor asinh(const Tensor& x) {
  const auto value = [](const Tensor& v) {
    const Tensor size = abs(v);
    return sign(v) * where(size > kHugeArgument, log(size) + std::numbers::ln2,
                           log1p(size + square(v) / (1 + sqrt(1 + square(v)))));
  };
  return with_slope("asinh", x, value, [](const Tensor& v) { return rsqrt(1 + square(v)); });
}

Tensor acosh(const Tensor& x) {
  const auto value = [](const Tensor& v) {
    return where(v > kHugeArgument, log(v) + std::numbers::ln2,
                 log1p(v - 1 + sqrt(v - 1) * sqrt(v + 1)));
  };
  return with_slope("acosh", x, value, [](const Tensor& v) { return rsqrt((v - 1) * (v + 1)); });
}

Tensor atanh(const Tensor& x) {
  return with_slope(
      "atanh", x, [](const Tensor& v) { return (log1p(v) - log1p(-v)) / 2; },
      [](const Tensor& v) { return 1 / ((1 - v) * (1 + v)); });
}

}  // namespace stretto
