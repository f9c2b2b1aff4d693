// The pointers that kernels take: plain memory with its element type.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

#include "stretto/base/dtype.h"

// Marks what CUDA kernels call too.
#ifdef __CUDACC__
#define STRETTO_PORTABLE __host__ __device__
#define STRETTO_FORMULA __device__
#else
#define STRETTO_PORTABLE
#define STRETTO_FORMULA
#endif

namespace stretto::kernels {

// Calls `body(T{})` with the C++ type that stores `dtype`.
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

// The same for the types that SIMD kernels store. f64 has only the reference loops.
template <class Body>
void with_simd_type(DType dtype, Body body) {
  if (dtype == DType::f32) body(float{});
  else if (dtype == DType::bf16) body(BFloat16{});
  else body(Float16{});
}

// The type in which values of `dtype` are computed and summed.
constexpr DType compute_type(DType dtype) {
  if (!is_floating(dtype)) return DType::i64;
  return dtype == DType::f64 ? DType::f64 : DType::f32;
}

// Calls `body` with a float, a double or an int64_t.
template <class Body>
void with_compute_type(DType dtype, Body body) {
  if (!is_floating(dtype)) body(int64_t{});
  else if (dtype == DType::f64) body(double{});
  else body(float{});
}

// A cast with a defined result for every value: reals saturate at the range of int64_t.
template <class To, class From>
STRETTO_PORTABLE To convert(From value) {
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

// Memory that a kernel reads. A null array is an optional argument left out.
struct Source {
  const void* data = nullptr;
  DType dtype = DType::f32;

  STRETTO_PORTABLE explicit operator bool() const { return data != nullptr; }
  template <class T>
  STRETTO_PORTABLE const T* as() const {
    return static_cast<const T*>(data);
  }
  STRETTO_PORTABLE Source operator+(int64_t offset) const {
    return {as<std::byte>() + offset * size_of(dtype), dtype};
  }
  // One element of any type, for the reference loops.
  double operator[](int64_t index) const;
};

// Memory that a kernel writes.
struct Target {
  void* data = nullptr;
  DType dtype = DType::f32;

  STRETTO_PORTABLE explicit operator bool() const { return data != nullptr; }
  STRETTO_PORTABLE operator Source() const { return {data, dtype}; }
  template <class T>
  STRETTO_PORTABLE T* as() const {
    return static_cast<T*>(data);
  }
  STRETTO_PORTABLE Target operator+(int64_t offset) const {
    return {as<std::byte>() + offset * size_of(dtype), dtype};
  }
  double operator[](int64_t index) const { return Source{data, dtype}[index]; }
  void set(int64_t index, double value) const;
};

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

// Contiguous memory seen as [outer][size][inner], for work along the middle dimension.
struct Axis {
  int64_t outer;
  int64_t size;
  int64_t inner;

  // There are outer * inner lines along the axis; their elements lie `inner` apart.
  constexpr int64_t line_start(int64_t line) const {
    return line / inner * size * inner + line % inner;
  }
};

}  // namespace stretto::kernels
