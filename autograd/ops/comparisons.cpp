#include "autograd/ops/common.h"

namespace stretto {
namespace {

using kernels::MapOp;

// A number is rounded to the tensor's type first, so that a 16-bit 0.1 equals 0.1.
Operand in_type(const Operand& operand, DType dtype) {
  return operand.is_tensor() || size_of(dtype) != 2 ? operand
                                                    : scalar_tensor(operand.number(), dtype).item();
}

Tensor compare(const char* name, MapOp op, const Operand& a, const Operand& b) {
  DType dtype = result_type({a, b});
  if (size_of(dtype) == 1) dtype = DType::f32;  // exact for bytes, and vectorised
  return detail::map(name, op, dtype, {in_type(a, dtype), in_type(b, dtype)}, DType::boolean);
}

Tensor only_bool(const char* op, const Tensor& x) {
  if (x.dtype() != DType::boolean)
    fail<DTypeError>("operator{}: takes bool tensors; got {}. Compare it with something first.", op,
                     x.dtype());
  return x;
}

}  // namespace

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", MapOp::eq, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", MapOp::ne, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", MapOp::lt, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", MapOp::le, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", MapOp::lt, b, a); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", MapOp::le, b, a); }

Tensor logical_and(const Operand& a, const Operand& b) {
  return compare("logical_and", MapOp::logical_and, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return compare("logical_or", MapOp::logical_or, a, b);
}
Tensor logical_xor(const Operand& a, const Operand& b) {
  return compare("logical_xor", MapOp::logical_xor, a, b);
}
Tensor logical_not(const Tensor& x) { return eq(x, 0); }

Tensor operator&(const Tensor& a, const Tensor& b) {
  return logical_and(only_bool("&", a), only_bool("&", b));
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  return logical_or(only_bool("|", a), only_bool("|", b));
}
Tensor operator^(const Tensor& a, const Tensor& b) {
  return logical_xor(only_bool("^", a), only_bool("^", b));
}
Tensor operator~(const Tensor& x) { return logical_not(only_bool("~", x)); }

Tensor isnan(const Tensor& x) { return ne(x, x); }
Tensor isinf(const Tensor& x) { return abs(x.detach()) == INFINITY; }
Tensor isfinite(const Tensor& x) { return abs(x.detach()) < INFINITY; }

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol) {
  const auto guard = no_grad();
  const Tensor exact = b.to(DType::f64);
  const Tensor distance = abs(a.to(DType::f64) - exact);
  return (a == b) | (isfinite(distance) & (distance <= atol + rtol * abs(exact)));
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol) {
  return all(isclose(a, b, rtol, atol)).item<bool>();
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

}  // namespace stretto
