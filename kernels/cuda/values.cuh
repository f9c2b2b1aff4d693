// The values that one thread holds, and how it loads, converts and stores them.
//
// A Pack is a short vector of neighbouring values: eight where alignment allows, which move in
// vectorized loads and stores of 16 bytes, and otherwise one.
//
// A kernel is compiled for the type that it computes in, and not for each type that it may find in
// memory. That choice is a branch which all threads take alike, beside a load that costs far more.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <numbers>

#include "kernels/cuda/launch.cuh"

namespace stretto::kernels::cuda {

// NOLINTBEGIN(misc-unused-using-decls): the formulas find their primitives here.
using std::abs, std::atan2, std::cos, std::erf, std::exp, std::expm1, std::floor, std::fma,
    std::fmod, std::log, std::log1p, std::pow, std::sin, std::sqrt, std::tanh;
// NOLINTEND(misc-unused-using-decls)

template <class V>
__device__ V select(bool condition, V a, V b) {
  return condition ? a : b;
}
template <class V>
__device__ bool is_nan(V x) {
  return x != x;
}
template <class V>
__device__ V round(V x) {
  return std::nearbyint(x);
}

#include "kernels/formulas-inl.h"

// Neighbouring values, which move in one instruction.
template <class T, int kCount>
struct alignas(std::min<std::size_t>(sizeof(T) * kCount, 16)) Pack {
  using Value = T;
  static constexpr int kSize = kCount;
  T at[kCount];

  // The pack whose value `i` is `make(i)`.
  template <class Make>
  __device__ static Pack of(Make make) {
    Pack result;
#pragma unroll
    for (int i = 0; i < kCount; ++i) result.at[i] = make(i);
    return result;
  }
  __device__ static Pack all(T value) {
    return of([&](int /*i*/) { return value; });
  }

  __device__ T sum() const {
    T total = at[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) total += at[i];
    return total;
  }

  __device__ Pack operator+(const Pack& b) const {
    return of([&](int i) { return at[i] + b.at[i]; });
  }
  __device__ Pack operator-(const Pack& b) const {
    return of([&](int i) { return at[i] - b.at[i]; });
  }
  __device__ Pack operator*(const Pack& b) const {
    return of([&](int i) { return at[i] * b.at[i]; });
  }
  __device__ Pack operator-(T b) const { return *this - all(b); }
  __device__ Pack operator*(T b) const { return *this * all(b); }
};

// The build doesn't let the compiler fuse these by itself, so that a value which is computed again
// comes out the same.
template <class T, int kCount>
__device__ Pack<T, kCount> multiply_add(const Pack<T, kCount>& a, const Pack<T, kCount>& b,
                                        const Pack<T, kCount>& c) {
  return Pack<T, kCount>::of([&](int i) { return fma(a.at[i], b.at[i], c.at[i]); });
}

// Calls `body` with the activation as a constant, so that a Pack takes one branch for all its
// values.
template <class Body>
__device__ auto with_activation(Activation activation, Body body) {
  switch (activation) {
    case Activation::relu: return body(Activation::relu);
    case Activation::gelu: return body(Activation::gelu);
    case Activation::gelu_tanh: return body(Activation::gelu_tanh);
    case Activation::silu: return body(Activation::silu);
    default: return body(Activation::none);
  }
}

template <class T, int kCount>
__device__ Pack<T, kCount> activate(Activation activation, Pack<T, kCount> x) {
  return with_activation(activation, [&](Activation kind) {
    return Pack<T, kCount>::of([&](int i) { return activate(kind, x.at[i]); });
  });
}

template <class T, int kCount>
__device__ Pack<T, kCount> activate_backward(Activation activation, Pack<T, kCount> dy,
                                             Pack<T, kCount> x) {
  return with_activation(activation, [&](Activation kind) {
    return Pack<T, kCount>::of([&](int i) { return activate_backward(kind, dy.at[i], x.at[i]); });
  });
}

// Calls `body` with the kind of Pack in which values of this floating type are computed.
template <class Body>
void with_pack(DType dtype, bool is_vectorized, Body body) {
  if (dtype == DType::f64) body(Pack<double, 1>{});
  else if (is_vectorized) body(Pack<float, kVector>{});
  else body(Pack<float, 1>{});
}

template <class To, class From>
__device__ To converted(From value) {
  if constexpr (std::is_same_v<From, __half>) return converted<To>(__half2float(value));
  else if constexpr (std::is_same_v<From, __nv_bfloat16>)
    return converted<To>(__bfloat162float(value));
  else if constexpr (std::is_same_v<To, __half>) return __float2half_rn(static_cast<float>(value));
  else if constexpr (std::is_same_v<To, __nv_bfloat16>)
    return __float2bfloat16_rn(static_cast<float>(value));
  else return convert<To>(value);
}

// Most kernels meet only the floating types that compute in T.
enum class Types : std::uint8_t { floating, any };

template <class T, Types kTypes, class Body>
__device__ void with_stored_type(DType dtype, Body body) {
  if constexpr (kTypes == Types::any) {
    if (dtype == DType::boolean) return body(bool{});
    if (dtype == DType::u8) return body(std::uint8_t{});
    if (dtype == DType::i32) return body(std::int32_t{});
    if (dtype == DType::i64) return body(int64_t{});
    if (dtype == DType::f64) return body(double{});
  }
  if constexpr (kTypes == Types::floating && std::is_same_v<T, double>) body(double{});
  else if (dtype == DType::f32) body(float{});
  else if (dtype == DType::bf16) body(__nv_bfloat16{});
  else body(__half{});
}

template <class P, class S>
__device__ P load_stored(const S* from) {
  const Pack<S, P::kSize> stored = *reinterpret_cast<const Pack<S, P::kSize>*>(from);
  return P::of([&](int i) { return converted<typename P::Value>(stored.at[i]); });
}

// `index` counts values, and is a multiple of the pack's size.
template <class P, Types kTypes = Types::floating>
__device__ P load(Source from, int64_t index) {
  P result;
  with_stored_type<typename P::Value, kTypes>(
      from.dtype, [&]<class S>(S) { result = load_stored<P>(from.as<S>() + index); });
  return result;
}

template <class P>
__device__ P load_or(Source optional, int64_t index, typename P::Value otherwise) {
  return optional ? load<P>(optional, index) : P::all(otherwise);
}

template <Types kTypes = Types::floating, class P>
__device__ void store(Target to, int64_t index, const P& values) {
  with_stored_type<typename P::Value, kTypes>(to.dtype, [&]<class S>(S) {
    using Stored = Pack<S, P::kSize>;
    *reinterpret_cast<Stored*>(to.as<S>() + index) =
        Stored::of([&](int i) { return converted<S>(values.at[i]); });
  });
}

template <class T, Types kTypes = Types::floating>
__device__ T load_one(Source from, int64_t index) {
  return load<Pack<T, 1>, kTypes>(from, index).at[0];
}

template <Types kTypes = Types::floating, class T>
__device__ void store_one(Target to, int64_t index, T value) {
  store<kTypes>(to, index, Pack<T, 1>{{value}});
}

// Calls `visit(column)` for each of this thread's packs in a row that its block shares.
template <class P, class Visit>
__device__ void for_thread_packs(int64_t columns, Visit visit) {
  for (int64_t column = int64_t{threadIdx.x} * P::kSize; column < columns;
       column += blockDim.x * P::kSize)
    visit(column);
}

// 64-bit division takes several times as long, and is seldom needed.
__device__ inline int64_t quotient(int64_t a, int64_t b) {
  return (a | b) >> 32 == 0 ? static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b) : a / b;
}

// Binary search: the first number below `count` that fails the test, or `count` if all pass.
template <class Test>
__device__ int64_t partition_point(int64_t count, Test passes) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (passes(middle)) low = middle + 1;
    else count = middle;
  }
  return low;
}

// Splits off an index's innermost coordinate: returns index % size, and leaves index / size.
__device__ inline int64_t take(int64_t& index, int64_t size) {
  const int64_t whole = index;
  index = quotient(whole, size);
  return whole - index * size;
}

}  // namespace stretto::kernels::cuda
