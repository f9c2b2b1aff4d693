#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

namespace stretto {

using std::int64_t;

/// A tensor's element type, in the order in which types promote.
enum class DType : std::uint8_t { boolean, u8, i32, i64, f16, bf16, f32, f64 };

/// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::u8: return 1;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::i32:
    case DType::f32: return 4;
    default: return 8;
  }
}

/// True for f16, bf16, f32 and f64.
constexpr bool is_floating(DType dtype) { return dtype >= DType::f16; }

/// The type of an op on two types, by PyTorch's rules.
constexpr DType promote_types(DType a, DType b) {
  if (a != b && size_of(a) == 2 && size_of(b) == 2) return DType::f32;
  return a > b ? a : b;
}

/// "f32", "bool" and so on.
std::string to_string(DType dtype);

/// Storage for a bfloat16. Conversion from float rounds to nearest even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

/// Storage for an IEEE half. Conversion from float rounds to nearest even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// The DType that stores a C++ type.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  else if constexpr (std::is_same_v<T, std::uint8_t>) return DType::u8;
  else if constexpr (std::is_same_v<T, std::int32_t>) return DType::i32;
  else if constexpr (std::is_same_v<T, int64_t>) return DType::i64;
  else if constexpr (std::is_same_v<T, Float16>) return DType::f16;
  else if constexpr (std::is_same_v<T, BFloat16>) return DType::bf16;
  else if constexpr (std::is_same_v<T, float>) return DType::f32;
  else {
    static_assert(std::is_same_v<T, double>, "no DType stores this C++ type");
    return DType::f64;
  }
}

/// A plain number that remembers whether it was a bool, an integer or a real.
class Scalar {
 public:
  Scalar() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<int64_t>(value);
      dtype_ = std::is_same_v<T, bool> ? DType::boolean : DType::i64;
    }
  }

  /// The type of a tensor made from this number alone: bool, i64 or f32.
  DType dtype() const { return dtype_; }
  double real() const { return real_; }  ///< As a double.
  /// Exact for integers; reals are cut towards zero and saturate.
  int64_t integer() const;

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  DType dtype_ = DType::f32;
};

}  // namespace stretto
