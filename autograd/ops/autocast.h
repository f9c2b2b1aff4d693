// The one place where mixed precision applies: at the entry of GEMMs, convolutions and attention.
//
// A CPU's kernels convert as they pack, so the operands stay as they are: no weight is copied, and
// its gradient is summed in f32. A GPU's take 16 bits. A linear layer narrows its operands off the
// tape, so that its GEMMs can write their gradients in f32. The other ops cast on the tape.
// Attention has no weights, and casts on both.
#pragma once

#include "autograd/narrowed.h"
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

// An operand as the running product's kernel takes it. An undefined tensor passes through.
inline Tensor as_factor(const Tensor& x) {
  return x.defined() && is_gpu(x.device()) ? narrowed(x, *product_options(x).dtype) : x;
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

// Whether products on that device take their operands in 16 bits.
inline bool narrows_products(Device device) {
  return is_gpu(device) && scope().precision != Precision::fp32;
}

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
