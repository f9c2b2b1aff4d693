// Element-wise maths, written once over a value type V: a SIMD vector, or one number.
//
// There is no include guard. Each back end includes this file inside its own namespace, after it
// has declared `select`, `fma`, `exp` and the other primitives for its V.

template <class V>
STRETTO_FORMULA V sigmoid(V x) {
  return V(1) / (V(1) + exp(-x));
}

template <class V>
STRETTO_FORMULA V relu(V x) {
  return select(x < V(0), V(0), x);
}  // in this order, NaN stays NaN

template <class V>
STRETTO_FORMULA V relu_backward(V dy, V x) {
  return select(x <= V(0), V(0), dy);
}

template <class V>
STRETTO_FORMULA V normal_cdf(V x) {
  return fma(erf(x * V(std::numbers::sqrt2 / 2)), V(0.5), V(0.5));
}

template <class V>
STRETTO_FORMULA V gelu_slope(V x) {
  const V density = exp(x * x * V(-0.5)) * V(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return fma(x, density, normal_cdf(x));
}

// The tanh form of GELU is x * sigmoid(u), with u = kGeluScale * (x + kGeluCubic * x^3).
inline constexpr double kGeluScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluCubic = 0.044715;

template <class V>
STRETTO_FORMULA V gelu_tanh_gate(V x) {
  return sigmoid(x * fma(x * x, V(kGeluScale * kGeluCubic), V(kGeluScale)));
}

// The slope of x * gate, where gate = sigmoid(u(x)).
template <class V>
STRETTO_FORMULA V gated_slope(V x, V gate, V u_slope) {
  return fma(x * gate * (V(1) - gate), u_slope, gate);
}

template <class V>
STRETTO_FORMULA V activate(Activation activation, V x) {
  switch (activation) {
    case Activation::relu: return relu(x);
    case Activation::gelu: return x * normal_cdf(x);
    case Activation::gelu_tanh: return x * gelu_tanh_gate(x);
    case Activation::silu: return x * sigmoid(x);
    default: return x;
  }
}

// The gradient of `activate` at its input x.
template <class V>
STRETTO_FORMULA V activate_backward(Activation activation, V dy, V x) {
  switch (activation) {
    case Activation::relu: return relu_backward(dy, x);
    case Activation::gelu: return dy * gelu_slope(x);
    case Activation::gelu_tanh:
      return dy * gated_slope(x, gelu_tanh_gate(x),
                              fma(x * x, V(3 * kGeluScale * kGeluCubic), V(kGeluScale)));
    case Activation::silu: return dy * gated_slope(x, sigmoid(x), V(1));
    default: return dy;
  }
}

// Both return NaN if either argument is NaN.
template <class V>
STRETTO_FORMULA V maximum(V a, V b) {
  return select(is_nan(a), a, select(b < a, a, b));
}
template <class V>
STRETTO_FORMULA V minimum(V a, V b) {
  return select(is_nan(a), a, select(a < b, a, b));
}

template <class V, class Condition>
STRETTO_FORMULA V one_if(Condition condition) {
  return select(condition, V(1), V(0));
}

// Python's rule: the result has the sign of the divisor.
template <class V>
STRETTO_FORMULA V floored_remainder(V a, V b) {
  const V rest = fmod(a, b);
  return select(rest * select(b < V(0), V(-1), V(1)) < V(0), rest + b, rest);
}

// Calls `apply` with the formula of an op that only compares and selects, so suits integers too.
template <class V, class Apply>
STRETTO_FORMULA void with_ordering_formula(MapOp op, Apply apply) {
  const auto truth = [&](V x) { return select(x == V(0), V(0), V(1)); };
  switch (op) {
    case MapOp::copy: return apply([&](V x) { return x; });
    case MapOp::sign:
      return apply([&](V x) { return select(x < V(0), V(-1), one_if<V>(V(0) < x)); });
    case MapOp::maximum: return apply([&](V a, V b) { return maximum(a, b); });
    case MapOp::minimum: return apply([&](V a, V b) { return minimum(a, b); });
    case MapOp::clamp:
      return apply([&](V x, V low, V high) { return minimum(maximum(x, low), high); });
    case MapOp::eq: return apply([&](V a, V b) { return one_if<V>(a == b); });
    case MapOp::ne: return apply([&](V a, V b) { return select(a == b, V(0), V(1)); });
    case MapOp::lt: return apply([&](V a, V b) { return one_if<V>(a < b); });
    case MapOp::le: return apply([&](V a, V b) { return one_if<V>(a <= b); });
    case MapOp::logical_and: return apply([&](V a, V b) { return truth(a) * truth(b); });
    case MapOp::logical_or: return apply([&](V a, V b) { return truth(truth(a) + truth(b)); });
    case MapOp::logical_xor: return apply([&](V a, V b) { return truth(truth(a) - truth(b)); });
    case MapOp::where: return apply([&](V mask, V a, V b) { return select(mask == V(0), b, a); });
    default: return;  // `map` gives integers no other op
  }
}

// Calls `apply` with the formula of `op`, a function of one to three values.
template <class V, class Apply>
STRETTO_FORMULA void with_formula(MapOp op, Apply apply) {
  switch (op) {
    case MapOp::neg: return apply([&](V x) { return -x; });
    case MapOp::abs: return apply([&](V x) { return abs(x); });
    case MapOp::add: return apply([&](V a, V b) { return a + b; });
    case MapOp::sub: return apply([&](V a, V b) { return a - b; });
    case MapOp::mul: return apply([&](V a, V b) { return a * b; });
    case MapOp::div: return apply([&](V a, V b) { return a / b; });
    case MapOp::pow: return apply([&](V a, V b) { return pow(a, b); });
    case MapOp::remainder: return apply([&](V a, V b) { return floored_remainder(a, b); });
    case MapOp::floor_divide:
      return apply([&](V a, V b) {
        return select(b == V(0), a / b, round((a - floored_remainder(a, b)) / b));
      });
    case MapOp::lerp: return apply([&](V a, V b, V weight) { return fma(weight, b - a, a); });
    case MapOp::sqrt: return apply([&](V x) { return sqrt(x); });
    case MapOp::rsqrt: return apply([&](V x) { return V(1) / sqrt(x); });
    case MapOp::exp: return apply([&](V x) { return exp(x); });
    case MapOp::expm1: return apply([&](V x) { return expm1(x); });
    case MapOp::log: return apply([&](V x) { return log(x); });
    case MapOp::log1p: return apply([&](V x) { return log1p(x); });
    case MapOp::sin: return apply([&](V x) { return sin(x); });
    case MapOp::cos: return apply([&](V x) { return cos(x); });
    case MapOp::atan2: return apply([&](V y, V x) { return atan2(y, x); });
    case MapOp::erf: return apply([&](V x) { return erf(x); });
    case MapOp::floor: return apply([&](V x) { return floor(x); });
    case MapOp::ceil: return apply([&](V x) { return -floor(-x); });
    case MapOp::round: return apply([&](V x) { return round(x); });
    case MapOp::trunc: return apply([&](V x) { return select(x < V(0), -floor(-x), floor(x)); });

    case MapOp::tanh: return apply([&](V x) { return tanh(x); });
    case MapOp::tanh_backward: return apply([&](V dy, V y) { return dy * (V(1) - y * y); });
    case MapOp::sigmoid: return apply([&](V x) { return sigmoid(x); });
    case MapOp::sigmoid_backward: return apply([&](V dy, V y) { return dy * y * (V(1) - y); });
    case MapOp::relu: return apply([&](V x) { return relu(x); });
    case MapOp::relu_backward: return apply([&](V dy, V x) { return relu_backward(dy, x); });
    case MapOp::gelu: return apply([&](V x) { return activate(Activation::gelu, x); });
    case MapOp::gelu_backward:
      return apply([&](V dy, V x) { return activate_backward(Activation::gelu, dy, x); });
    case MapOp::gelu_tanh: return apply([&](V x) { return activate(Activation::gelu_tanh, x); });
    case MapOp::gelu_tanh_backward:
      return apply([&](V dy, V x) { return activate_backward(Activation::gelu_tanh, dy, x); });
    case MapOp::silu: return apply([&](V x) { return activate(Activation::silu, x); });
    case MapOp::silu_backward:
      return apply([&](V dy, V x) { return activate_backward(Activation::silu, dy, x); });
    case MapOp::swiglu:
      return apply([&](V gate, V up) { return activate(Activation::silu, gate) * up; });
    case MapOp::swiglu_backward:
      return apply(
          [&](V dy, V gate, V up) { return activate_backward(Activation::silu, dy * up, gate); });
    case MapOp::geglu:
      return apply([&](V gate, V up) { return activate(Activation::gelu_tanh, gate) * up; });
    case MapOp::geglu_backward:
      return apply([&](V dy, V gate, V up) {
        return activate_backward(Activation::gelu_tanh, dy * up, gate);
      });
    case MapOp::leaky_relu:
      return apply([&](V x, V slope) { return select(V(0) < x, x, x * slope); });
    case MapOp::leaky_relu_backward:
      return apply([&](V dy, V x, V slope) { return select(V(0) < x, dy, dy * slope); });
    case MapOp::softplus: return apply([&](V x) { return relu(x) + log1p(exp(-abs(x))); });

    // Here u and v are uniform random numbers in [0, 1).
    case MapOp::box_muller:
      return apply(
          [&](V u, V v) { return sqrt(V(-2) * log(V(1) - u)) * cos(V(2 * std::numbers::pi) * v); });
    default: return with_ordering_formula<V>(op, apply);
  }
}
