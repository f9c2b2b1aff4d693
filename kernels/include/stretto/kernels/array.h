// The arrays that kernels take: a pointer with its element type, and no shape.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

#include "stretto/base/dtype.h"

// Marks a function that CUDA kernels may call too.
#ifdef __CUDACC__
#define STRETTO_HOST_DEVICE __host__ __device__
#else
#define STRETTO_HOST_DEVICE
#endif

namespace stretto::kernels {

/// Calls `body(T{})` with the C++ type that stores `dtype`.
template <class Body>
decltype(auto) with_type(DType dtype, Body body) {
  switch (dtype) {
    case DType::boolean: return body(bool{});
    case DType::u8: return body(std::uint8_t{});
    case DType::i32: return body(std::int32_t{});
    case DType::i64: return body(int64_t{});
    case DType::f16: return body(Float16{});
    case DType::bf16: return body(BFloat16{});
    case DType::f32: return body(float{});
    default: return body(double{});
  }
}

/// The same for a `dtype` for which `Context::uses_simd` holds: f32, bf16 or f16.
template <class Body>
void with_simd_type(DType dtype, Body body) {
  if (dtype == DType::f32) body(float{});
  else if (dtype == DType::bf16) body(BFloat16{});
  else body(Float16{});
}

/// The type in which values of `dtype` are computed and summed.
constexpr DType compute_type(DType dtype) {
  if (!is_floating(dtype)) return DType::i64;
  return dtype == DType::f64 ? DType::f64 : DType::f32;
}

/// Calls `body(T{})` with the C++ type of `compute_type(dtype)`: float, double or int64_t.
template <class Body>
void with_compute_type(DType dtype, Body body) {
  if (!is_floating(dtype)) body(int64_t{});
  else if (dtype == DType::f64) body(double{});
  else body(float{});
}

/// A cast with a defined result for every value: reals saturate at the range of int64_t.
template <class To, class From>
STRETTO_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<int64_t>;
    if (std::abs(value) < From{0x1p63}) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value > 0 ? Limits::max() : Limits::min());
  } else {
    return static_cast<To>(value);
  }
}

/// An array that a kernel reads. A null one stands for an optional argument that was left out.
struct Source {
  const void* data = nullptr;
  DType dtype = DType::f32;

  STRETTO_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  /// The typed pointer. T must be the type that stores `dtype`; that isn't checked.
  template <class T>
  STRETTO_HOST_DEVICE const T* as() const {
    return static_cast<const T*>(data);
  }
  /// The array that starts `offset` elements later.
  STRETTO_HOST_DEVICE Source operator+(int64_t offset) const {
    return {as<std::byte>() + offset * size_of(dtype), dtype};
  }
  /// Reads one element of any type on the host. It is slow, and meant for reference loops.
  double operator[](int64_t index) const;
};

/// An array that a kernel writes. It converts to a `Source`, and has the same members.
struct Target {
  void* data = nullptr;
  DType dtype = DType::f32;

  STRETTO_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  STRETTO_HOST_DEVICE operator Source() const { return {data, dtype}; }
  template <class T>
  STRETTO_HOST_DEVICE T* as() const {
    return static_cast<T*>(data);
  }
  STRETTO_HOST_DEVICE Target operator+(int64_t offset) const {
    return {as<std::byte>() + offset * size_of(dtype), dtype};
  }
  double operator[](int64_t index) const { return Source{data, dtype}[index]; }
  /// Writes one element, converted to `dtype`. It too is meant for reference loops.
  void set(int64_t index, double value) const;
};

/// The quotient, rounded up, of a value that isn't negative.
constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
/// The first multiple of `step` that is at least `value`.
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

}  // namespace stretto::kernels
