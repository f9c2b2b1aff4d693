// Element-wise ops on two or three operands.
#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::map;
using detail::needed_by;
using kernels::MapOp;

int category(DType dtype) {
  return is_floating(dtype) ? 2 : static_cast<int>(dtype != DType::boolean);
}

DType arithmetic_type(const char* op, const Operand& a, const Operand& b) {
  const DType dtype = result_type({a, b});
  if (dtype == DType::boolean)
    fail<DTypeError>("{}: doesn't take two bools. Use the logical ops, or convert one with to().",
                     op);
  return dtype;
}

// An operand as a gradient sees it: a number is captured, and a tensor comes back from the tape.
struct Kept {
  Scalar number;
  bool is_tensor;

  explicit Kept(const Operand& operand)
      : number(operand.number()), is_tensor(operand.is_tensor()) {}
  Operand operator()(const Tensor& saved) const {
    return is_tensor ? Operand(saved) : Operand(number);
  }
};

// For ops whose gradients read both operands. `slope` is (dy, a, b) -> the gradient of one of them.
template <class SlopeA, class SlopeB>
Tensor binary(const char* name, MapOp op, DType dtype, const Operand& a, const Operand& b,
              SlopeA slope_a, SlopeB slope_b) {
  return record(name, map(name, op, dtype, {a, b}), {a.tensor(), b.tensor()},
                save(a.tensor(), b.tensor()),
                [=, a = Kept(a), b = Kept(b)](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{needs[0] ? slope_a(dy, a(saved[0]), b(saved[1])) : Tensor(),
                               needs[1] ? slope_b(dy, a(saved[0]), b(saved[1])) : Tensor()};
                });
}

// A tie shares the gradient equally.
Tensor if_larger(const Tensor& dy, const Operand& a, const Operand& b) {
  return where(a == b, dy / 2, where(a < b, 0, dy));
}
Tensor if_smaller(const Tensor& dy, const Operand& a, const Operand& b) {
  return if_larger(dy, b, a);
}

Tensor clamped(const Tensor& x, MapOp op, std::initializer_list<Operand> operands) {
  const Tensor y = map("clamp", op, result_type(operands), operands);
  return record("clamp", y, {x}, save(x, y), [](const Tensor& dy, Saved saved, Needs /*needs*/) {
    return Grads{where(saved[0] == saved[1], dy, 0)};
  });
}

}  // namespace

DType result_type(std::initializer_list<Operand> operands) {
  std::array<std::optional<DType>, 3> by_weight;  // tensors, zero-dimensional tensors, numbers
  for (const Operand& operand : operands) {
    auto& dtype =
        by_weight.at(operand.is_tensor() ? static_cast<int>(operand.tensor().dim() == 0) : 2);
    dtype = promote_types(dtype.value_or(operand.dtype()), operand.dtype());
  }
  DType result = DType::boolean;
  for (const auto& dtype : by_weight) {
    if (dtype && category(*dtype) > category(result)) result = *dtype;
  }
  return result;
}

Tensor add(const Operand& a, const Operand& b) {
  return record("add", map("add", MapOp::add, result_type({a, b}), {a, b}),
                {a.tensor(), b.tensor()}, {},
                [](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads{dy, dy}; });
}

Tensor sub(const Operand& a, const Operand& b) {
  return record("sub", map("sub", MapOp::sub, arithmetic_type("sub", a, b), {a, b}),
                {a.tensor(), b.tensor()}, {}, [](const Tensor& dy, Saved /*saved*/, Needs needs) {
                  return Grads{dy, needs[1] ? -dy : Tensor()};
                });
}

Tensor mul(const Operand& a, const Operand& b) {
  const Tensor y = map("mul", MapOp::mul, result_type({a, b}), {a, b});
  return record("mul", y, {a.tensor(), b.tensor()},
                save(needed_by(b.tensor(), a.tensor()), needed_by(a.tensor(), b.tensor())),
                [a = Kept(a), b = Kept(b)](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{needs[0] ? dy * b(saved[1]) : Tensor(),
                               needs[1] ? dy * a(saved[0]) : Tensor()};
                });
}

Tensor div(const Operand& a, const Operand& b) {
  const Tensor y = map("div", MapOp::div, detail::real_type(result_type({a, b})), {a, b});
  return record("div", y, {a.tensor(), b.tensor()}, save(b.tensor(), needed_by(b.tensor(), y)),
                [b = Kept(b)](const Tensor& dy, Saved saved, Needs needs) {
                  const Tensor da = dy / b(saved[0]);
                  return Grads{da, needs[1] ? -da * saved[1] : Tensor()};
                });
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const Tensor y =
      map("floor_divide", MapOp::floor_divide, arithmetic_type("floor_divide", a, b), {a, b});
  return record(
      "floor_divide", y, {a.tensor(), b.tensor()}, {},
      [](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads(2, zeros_like(dy)); });
}

Tensor remainder(const Operand& a, const Operand& b) {
  return binary(
      "remainder", MapOp::remainder, arithmetic_type("remainder", a, b), a, b,
      [](const Tensor& dy, const Operand& /*a*/, const Operand& /*b*/) { return dy; },
      [](const Tensor& dy, const Operand& a, const Operand& b) {
        return -dy * floor_divide(a, b);
      });
}

Tensor fmod(const Tensor& a, const Operand& b) {
  const Tensor divisor =
      abs(b.is_tensor() ? b.tensor() : full({}, b.number(), {result_type({a, b}), a.device()}));
  return where(a < 0, -remainder(-a, divisor), remainder(a, divisor));
}

Tensor logaddexp(const Tensor& a, const Tensor& b) {
  const auto compose = [](const Tensor& u, const Tensor& v) {
    // Two equal infinities have no difference, but should give that infinity.
    const Tensor difference = where(isinf(u) & (u == v), 0, u - v);
    return where(difference > 0, u, v) + softplus(where(difference > 0, -difference, difference));
  };
  return detail::composed(compose, a, b);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  // The general power is slow, and these few are nearly all that people use.
  if (base.is_tensor() && is_floating(base.dtype()) && !exponent.is_tensor()) {
    const Tensor& x = base.tensor();
    const double power = exponent.number().real();
    if (power == 1) return x.clone();
    if (power == 2) return square(x);
    if (power == 3) return square(x) * x;
    if (power == 0.5) return sqrt(x);
    if (power == -0.5) return rsqrt(x);
    if (power == -1) return reciprocal(x);
  }
  const auto as_tensor = [](const Operand& x, const Tensor& like) {
    return x.is_tensor() ? x.tensor().to(like.dtype())
                         : scalar_tensor(x.number(), options_of(like));
  };
  return binary(
      "pow", MapOp::pow, arithmetic_type("pow", base, exponent), base, exponent,
      [=](const Tensor& dy, const Operand& x, const Operand& p) {
        return where(p == 0, 0, dy * p * pow(x, as_tensor(p, dy) - 1));
      },
      [=](const Tensor& dy, const Operand& x, const Operand& p) {
        return where((x == 0) & (p >= 0), 0, dy * pow(x, p) * log(as_tensor(x, dy)));
      });
}

Tensor maximum(const Operand& a, const Operand& b) {
  return binary("maximum", MapOp::maximum, result_type({a, b}), a, b, if_larger, if_smaller);
}

Tensor minimum(const Operand& a, const Operand& b) {
  return binary("minimum", MapOp::minimum, result_type({a, b}), a, b, if_smaller, if_larger);
}

Tensor clamp(const Tensor& x, Scalar low, Scalar high) {
  return clamped(x, MapOp::clamp, {x, low, high});
}
Tensor clamp_min(const Tensor& x, Scalar low) { return clamped(x, MapOp::maximum, {x, low}); }
Tensor clamp_max(const Tensor& x, Scalar high) { return clamped(x, MapOp::minimum, {x, high}); }

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  return start + weight * (end - start);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::boolean)
    fail<DTypeError>("where: the condition must be bool; got {}. Compare it with something first.",
                     condition.dtype());
  const Tensor y = map("where", MapOp::where, result_type({a, b}), {condition, a, b});
  return record("where", y, {a.tensor(), b.tensor()}, save(condition),
                [](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{needs[0] ? where(saved[0], dy, 0) : Tensor(),
                               needs[1] ? where(saved[0], 0, dy) : Tensor()};
                });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  if (!detail::broadcasts_to(mask.shape(), x.shape()))
    fail<ShapeError>("masked_fill: the mask's shape {} doesn't broadcast to the input's, {}.",
                     mask.shape(), x.shape());
  return where(mask, scalar_tensor(value, options_of(x)), x);
}

}  // namespace stretto
