// Element-wise maths on strided, broadcast operands of any type.
#pragma once

#include <span>

#include "stretto/base/shape.h"
#include "stretto/kernels/context.h"

// Marks a function of the formulas-inl.h files, which nvcc compiles for the GPU alone.
#ifdef __CUDACC__
#define STRETTO_FORMULA __device__
#else
#define STRETTO_FORMULA inline
#endif

namespace stretto::kernels {

// Each has its formula in formulas-inl.h.
enum class MapOp : std::uint8_t {
  // For every type.
  copy,
  neg,
  abs,
  sign,
  add,
  sub,
  mul,
  pow,
  floor_divide,
  remainder,
  maximum,
  minimum,
  clamp,
  eq,
  ne,
  lt,
  le,
  logical_and,
  logical_or,
  logical_xor,
  where,
  // For floating types.
  div,
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  atan2,
  tanh,
  erf,
  floor,
  ceil,
  round,
  trunc,
  lerp,
  sigmoid,
  sigmoid_backward,
  tanh_backward,
  relu,
  relu_backward,
  leaky_relu,
  leaky_relu_backward,
  gelu,
  gelu_backward,
  gelu_tanh,
  gelu_tanh_backward,
  silu,
  silu_backward,
  swiglu,
  swiglu_backward,
  geglu,
  geglu_backward,
  softplus,
  box_muller,
};

constexpr int kMaxMapInputs = 3;

// Memory with a stride in elements for each dimension or, where `values` is null, a constant.
struct MapInput {
  Source values;
  Shape strides;
  Scalar constant;

  template <class T>
  T constant_as() const {
    return std::is_integral_v<T> ? static_cast<T>(constant.integer()) : convert<T>(constant.real());
  }
};

// out = op(inputs...) over `shape`, with the inputs converted to `compute_type(dtype)`.
// An input may be the output itself, but must not overlap it in any other way.
void map(const Context& context, MapOp op, DType dtype, const Shape& shape,
         std::span<const MapInput> inputs, Target out, const Shape& out_strides);

// Copies `count` contiguous values, converting their type.
void cast(const Context& context, Source from, Target to, int64_t count);

}  // namespace stretto::kernels
