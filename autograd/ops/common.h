// What the ops share.
#pragma once

#include "autograd/ops/autocast.h"
#include "base/format.h"
#include "kernels/axis.h"
#include "stretto/autograd/custom_op.h"
#include "stretto/autograd/nn_ops.h"
#include "tensor/raw.h"

namespace stretto::detail {

// The type of a real-valued function of `dtype`.
inline DType real_type(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }

// Calls `compose` on its inputs in at least f32, so that what is built from several ops is rounded
// to 16 bits only once.
template <class Compose, class... Tensors>
Tensor composed(Compose compose, const Tensors&... inputs) {
  const DType dtype = real_type(result_type({inputs...}));
  return compose(inputs.to(kernels::compute_type(dtype))...).to(dtype);
}

// For an op whose steps depend on a size in a way that a trace can't show. An export then keeps
// that size fixed.
inline Tensor with_fixed_size(const Tensor& x, int64_t dim) {
  STRETTO_TRACE(x, "fixed_size", {x}, {x.size(dim)});
  return x;
}

// `value`, if the gradient of `user` will be asked for. It spares the tape what nothing reads.
inline Tensor needed_by(const Tensor& user, const Tensor& value) {
  return is_tracked(user) ? value : Tensor();
}

// An optional bias as kernels take it: contiguous, in its own type.
inline Tensor dense_bias(const Tensor& bias) {
  return bias.defined() ? conformed(bias, bias.dtype()) : bias;
}

inline void require_floating(const char* op, const Tensor& x) {
  if (!is_floating(x.dtype()))
    fail<DTypeError>("{}: needs a floating tensor; got {}. Convert it with to(DType::f32).", op,
                     x.dtype());
}

// `other` may be undefined. It must be on the same device too. A product in mixed precision takes
// f32 and 16-bit tensors together.
inline void require_same_type(const char* op, const Tensor& x, const char* role,
                              const Tensor& other) {
  require_on(op, x.device(), other);
  if (other.defined() && product_options(other).dtype != product_options(x).dtype) {
    fail<DTypeError>("{}: the input is {} but the {} is {}. Convert one with to().", op, x.dtype(),
                     role, other.dtype());
  }
}

// `tensor` may be undefined. A floating one must be on the same device too.
inline void require_shape(const char* op, const char* role, const Tensor& tensor,
                          const Shape& shape, const Tensor& x) {
  if (tensor.defined() && is_floating(tensor.dtype())) require_on(op, x.device(), tensor);
  if (tensor.defined() && tensor.shape() != shape) {
    fail<ShapeError>("{}: for an input of shape {} the {} must have shape {}; got {}.", op,
                     x.shape(), role, shape, tensor.shape());
  }
}

// Indices as kernels take them: contiguous i64, on the op's device.
inline Tensor as_indices(const char* op, const Tensor& index, Device device) {
  if (is_floating(index.dtype()) || index.dtype() == DType::boolean) {
    fail<DTypeError>(
        "{}: indices and labels must be integers; got {}. Convert them with to(DType::i64).", op,
        index.dtype());
  }
  return conformed(operand_on(op, device, index), DType::i64);
}

inline kernels::Axis axis_of(const Shape& shape, int64_t dim) {
  return {shape.slice(0, dim).numel(), shape[dim], shape.slice(dim + 1, shape.size()).numel()};
}

inline Shape with_size(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

// Where a kernel should write an input's gradient. It adds to the gradient so far if that has the
// right type and strides, and otherwise fills a new tensor. By default the type is the input's.
struct GradientTarget {
  Tensor tensor;
  bool accumulate = false;

  GradientTarget(const Needs& needs, std::size_t input, const Shape& shape, const Tensor& dy,
                 MemoryFormat format, std::optional<DType> dtype = {}) {
    if (!needs[input]) return;
    const Tensor& sum = needs.accumulator(input);
    accumulate =
        sum.defined() && sum.dtype() == dtype.value_or(sum.dtype()) && sum.is_contiguous(format);
    tensor =
        accumulate ? sum : empty(shape, {dtype.value_or(needs.dtype(input)), dy.device()}, format);
  }
};

}  // namespace stretto::detail
