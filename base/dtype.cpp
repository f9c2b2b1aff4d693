#include "stretto/base/dtype.h"

#include <array>
#include <cmath>

namespace stretto {
namespace {

// Drops the lowest `bits` bits, rounding to nearest even.
std::uint32_t shift_rounding(std::uint32_t value, std::uint32_t bits) {
  const std::uint32_t below_half = (1U << (bits - 1)) - 1;
  return (value + below_half + ((value >> bits) & 1U)) >> bits;
}

constexpr std::uint32_t kHalfInfinity = 0x7C00;
constexpr std::uint32_t kExponentBiasGap = (127U - 15U) << 23U;

}  // namespace

std::string to_string(DType dtype) {
  constexpr std::array kNames = {"bool", "u8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

BFloat16::BFloat16(float value)
    : bits(std::isnan(value) ? 0x7FC0 : shift_rounding(std::bit_cast<std::uint32_t>(value), 16)) {}

Float16::Float16(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
  const float magnitude = std::abs(value);
  if (std::isnan(value)) {
    bits |= kHalfInfinity | 0x200U;
  } else if (magnitude >= 65520) {  // halfway from the largest half to the next power of two
    bits |= kHalfInfinity;
  } else if (magnitude < 0x1p-14F) {  // subnormal: a count of 2^-24
    bits |= static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    bits |= shift_rounding(std::bit_cast<std::uint32_t>(magnitude) - kExponentBiasGap, 13);
  }
}

Float16::operator float() const {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= kHalfInfinity) value = std::bit_cast<float>((magnitude << 13U) | 0x7F800000U);
  else if (magnitude >= 0x400) value = std::bit_cast<float>((magnitude << 13U) + kExponentBiasGap);
  return (bits & 0x8000U) != 0 ? -value : value;
}

}  // namespace stretto
