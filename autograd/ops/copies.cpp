// Copies, conversions, and writes in place.
#include "autograd/ops/common.h"

namespace stretto {
namespace {

using kernels::MapOp;

Tensor record_copy(const char* name, const Tensor& copy, const Tensor& x) {
  STRETTO_TRACE(record_copy(name, copy, x), "copy", {x});
  return record(name, copy, {x}, {},
                [](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads{dy}; });
}

void check_writable(const char* op, const Tensor& x) {
  if (is_tracked(x))
    fail<AutogradError>(
        "{}: the tape can't record a write in place to a tensor that requires a gradient. Write x "
        "= x + y and the like, or use no_grad().",
        op);
  if (detail::is_broadcast(detail::layout_of(x)))
    fail<ValueError>(
        "{}: several elements of this expanded tensor share one place in memory. Write to a "
        "clone().",
        op);
}

// An operand that can be read while `x` is written: one that overlaps it is copied first.
Operand safe_operand(const char* op, const Tensor& x, const Operand& operand) {
  if (!operand.is_tensor()) return operand;
  const Tensor& source = operand.tensor();
  if (is_tracked(source))
    fail<AutogradError>(
        "{}: the tape can't record a write in place of values that require a gradient. Detach "
        "them, or write x = x + y and the like.",
        op);
  if (!detail::broadcasts_to(source.shape(), x.shape()))
    fail<ShapeError>("{}: shape {} doesn't broadcast to the tensor being written, {}.", op,
                     source.shape(), x.shape());
  const bool is_itself = array_of(source).data == array_of(x).data && source.shape() == x.shape() &&
                         source.strides() == x.strides();
  return source.impl().storage == x.impl().storage && !is_itself ? source.clone() : source;
}

template <class... Operands>
Tensor update(const char* name, MapOp op, const Tensor& x, const Operands&... operands) {
  check_writable(name, x);
  DType dtype = result_type({x, operands...});
  if (op == MapOp::div || op == MapOp::lerp) dtype = detail::real_type(dtype);
  if ((is_floating(dtype) && !is_floating(x.dtype())) ||
      (dtype != DType::boolean && x.dtype() == DType::boolean)) {
    fail<DTypeError>(
        "{}: the result is {}, which a tensor of {} can't hold. Convert it with to() first.", name,
        dtype, x.dtype());
  }
  detail::map_into(name, x, op, dtype, {x, safe_operand(name, x, operands)...});
  detail::note_write(x);
  return x;
}

}  // namespace

Tensor Tensor::clone() const {
  const Tensor copy = empty_like(*this);
  detail::copy_into(copy, *this);
  return record_copy("clone", copy, *this);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  return record_copy("to", detail::conformed(*this, detail::memory_order(impl().layout), dtype),
                     *this);
}

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this
                                  : record_copy("to", detail::moved_to(*this, device), *this);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  return is_contiguous(format)
             ? *this
             : record_copy("contiguous", detail::conformed(*this, dtype(), format), *this);
}

Tensor Tensor::copy_(const Tensor& source) const {
  check_writable("copy_", *this);
  detail::copy_into(*this, safe_operand("copy_", *this, source));
  detail::note_write(*this);
  return *this;
}

Tensor Tensor::fill_(Scalar value) const {
  check_writable("fill_", *this);
  detail::copy_into(*this, value);
  detail::note_write(*this);
  return *this;
}

Tensor Tensor::add_(const Operand& other) const { return update("add_", MapOp::add, *this, other); }
Tensor Tensor::sub_(const Operand& other) const { return update("sub_", MapOp::sub, *this, other); }
Tensor Tensor::mul_(const Operand& other) const { return update("mul_", MapOp::mul, *this, other); }
Tensor Tensor::div_(const Operand& other) const { return update("div_", MapOp::div, *this, other); }

Tensor Tensor::lerp_(const Tensor& end, const Operand& weight) const {
  return update("lerp_", MapOp::lerp, *this, end, weight);
}

Tensor Tensor::clamp_(const Operand& low, const Operand& high) const {
  return update("clamp_", MapOp::clamp, *this, low, high);
}

}  // namespace stretto
