// Element-wise maths on integers. Like formulas-inl.h, and after it, this is included inside each
// back end's namespace.

// Calls `apply` with the formula of `op`, which calls `refuse()` for a zero divisor or a negative
// power. Integers wrap on overflow, which C++ promises only for unsigned types.
template <class Apply, class Refuse>
STRETTO_FORMULA void with_integer_formula(MapOp op, Apply apply, Refuse refuse) {
  using Wrapping = std::uint64_t;
  const auto negate = [](Wrapping x) { return static_cast<int64_t>(-x); };
  const auto power = [&](Wrapping base, int64_t exponent) {
    if (exponent < 0) refuse();
    Wrapping result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
    return result;
  };
  const auto floored_quotient = [&](int64_t a, int64_t b) {
    if (b == 0) refuse();
    if (b == 0 || b == -1) return negate(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  };
  switch (op) {
    case MapOp::neg: return apply(negate);
    case MapOp::abs: return apply([&](int64_t x) { return x < 0 ? negate(x) : x; });
    case MapOp::add: return apply([](Wrapping a, Wrapping b) { return a + b; });
    case MapOp::sub: return apply([](Wrapping a, Wrapping b) { return a - b; });
    case MapOp::mul: return apply([](Wrapping a, Wrapping b) { return a * b; });
    case MapOp::pow: return apply(power);
    case MapOp::floor_divide: return apply(floored_quotient);
    case MapOp::remainder:
      return apply([&](int64_t a, int64_t b) {
        return a - static_cast<Wrapping>(floored_quotient(a, b)) * b;
      });
    default: return with_ordering_formula<int64_t>(op, apply);
  }
}
