// The one place where mixed precision applies: at the entry of GEMMs, convolutions and attention.
//
// A GPU's kernels take one type, so the operands are cast. A CPU's convert as they pack, so the
// operands stay as they are: no weight is copied, and its gradient is summed in f32. Attention has
// no weights, and casts on both.
#pragma once

#include "stretto/autograd/custom_op.h"
#include "tensor/precision.h"
#include "tensor/raw.h"

namespace stretto::detail {

// The type in which `precision` stores what it computes from `x`. f64 is left alone.
inline DType stored_type(Precision precision, const Tensor& x) {
  if (precision == Precision::fp32 || kernels::compute_type(x.dtype()) != DType::f32)
    return x.dtype();
  return precision == Precision::amp_fp16 ? DType::f16 : DType::bf16;
}

// The options for the result of the product that is running, whose input is `x`.
inline TensorOptions product_options(const Tensor& x) {
  return {stored_type(scope().product_precision, x), x.device()};
}

// `x` in the type that the scope's precision stores. An undefined tensor passes through.
inline Tensor autocast(const Tensor& x) {
  return x.defined() ? x.to(stored_type(resolved(scope().precision, x.device()), x)) : x;
}

// While it lives, kernels multiply in the scope's precision, and nested ops cast nothing.
class [[nodiscard]] InProduct {
 public:
  explicit InProduct(Device device)
      : product_(scope().product_precision, scope().precision == Precision::fp32
                                                ? scope().product_precision
                                                : resolved(scope().precision, device)) {}

 private:
  Override<Precision> product_;
  Override<Precision> done_{scope().precision, Precision::fp32};
};

// Calls `op` on the operands, as a product in the scope's precision.
template <class Op, class... Tensors>
Tensor with_autocast(Op op, const Tensor& first, const Tensors&... others) {
  const auto run = [&](const auto&... operands) {
    const InProduct product(first.device());
    return op(operands...);
  };
  return is_gpu(first.device()) ? run(autocast(first), autocast(others)...) : run(first, others...);
}

}  // namespace stretto::detail
