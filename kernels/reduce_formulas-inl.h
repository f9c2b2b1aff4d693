// How a reduction joins two results. Like formulas-inl.h, and after it, this is included inside
// each back end's namespace.

// Reals are totalled in double, and integers in int64_t.
template <class Value>
using TotalOf = std::conditional_t<std::is_integral_v<Value>, int64_t, double>;

template <class Total>
Total identity(ReduceOp op) {
  using Limits = std::numeric_limits<Total>;
  if (op == ReduceOp::max) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (op == ReduceOp::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return op == ReduceOp::product ? 1 : 0;
}

template <class Total>
STRETTO_FORMULA Total merge(ReduceOp op, Total a, Total b) {
  using Wrapping = std::conditional_t<std::is_integral_v<Total>, std::uint64_t, Total>;
  switch (op) {
    case ReduceOp::max: return maximum(a, b);
    case ReduceOp::min: return minimum(a, b);
    case ReduceOp::product: return static_cast<Wrapping>(a) * static_cast<Wrapping>(b);
    default: return static_cast<Wrapping>(a) + static_cast<Wrapping>(b);
  }
}
