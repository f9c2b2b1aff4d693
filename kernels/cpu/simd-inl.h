// `Vec`: one SIMD register of floats, with loads and stores that widen and narrow 16-bit types.
// Highway includes this file once for each instruction set, hence the toggling guard.
#if defined(STRETTO_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_INL
#undef STRETTO_SIMD_INL
#else
#define STRETTO_SIMD_INL
#endif

#include "kernels/cpu/targets.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Mask = hn::Mask<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

struct Vec {
  hn::Vec<Floats> raw;

  Vec() = default;
  HWY_INLINE Vec(hn::Vec<Floats> lanes) : raw(lanes) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE explicit Vec(Number value) : raw(hn::Set(Floats(), static_cast<float>(value))) {}
};

HWY_INLINE Vec operator+(Vec a, Vec b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Vec operator-(Vec a, Vec b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Vec operator*(Vec a, Vec b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Vec operator/(Vec a, Vec b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Vec operator-(Vec x) { return hn::Neg(x.raw); }
HWY_INLINE void operator+=(Vec& a, Vec b) { a = a + b; }
HWY_INLINE Mask operator<(Vec a, Vec b) { return hn::Lt(a.raw, b.raw); }
HWY_INLINE Mask operator<=(Vec a, Vec b) { return hn::Le(a.raw, b.raw); }
HWY_INLINE Mask operator==(Vec a, Vec b) { return hn::Eq(a.raw, b.raw); }
HWY_INLINE Mask is_nan(Vec x) { return hn::Not(x == x); }  // NOLINT(misc-redundant-expression)
HWY_INLINE Vec select(Mask mask, Vec a, Vec b) { return hn::IfThenElse(mask, a.raw, b.raw); }
HWY_INLINE Vec fma(Vec a, Vec b, Vec c) { return hn::MulAdd(a.raw, b.raw, c.raw); }  // c + a * b
HWY_INLINE Vec fnma(Vec a, Vec b, Vec c) {
  return hn::NegMulAdd(a.raw, b.raw, c.raw);
}  // c - a * b
HWY_INLINE Vec abs(Vec x) { return hn::Abs(x.raw); }
HWY_INLINE Vec sqrt(Vec x) { return hn::Sqrt(x.raw); }
HWY_INLINE float sum_lanes(Vec x) { return hn::GetLane(hn::SumOfLanes(Floats(), x.raw)); }

HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec x, float* to) { hn::StoreU(x.raw, Floats(), to); }

HWY_INLINE Vec load(const std::uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), from);
  return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
}

// For whole numbers from 0 to 255.
HWY_INLINE void store(Vec x, std::uint8_t* to) {
  const hn::Rebind<std::uint8_t, Floats> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(x.raw)), bytes, to);
}

HWY_INLINE Vec load(const BFloat16* from) {
  const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), &from->bits);
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)));
}

// Highway's own conversion truncates, which would bias every sum.
HWY_INLINE void store(Vec x, BFloat16* to) {
  const hn::Rebind<std::uint16_t, Floats> halves;
  const auto bits = hn::BitCast(Words(), select(is_nan(x), Vec(NAN), x).raw);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(Words(), 0x7FFF)), odd));
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<Floats>(), rounded)), halves,
             &to->bits);
}

#if HWY_TARGET == \
    HWY_SSE4  // it has no instruction for halves, and Highway's stand-in loses infinity
inline HWY_NOINLINE Vec load(const Float16* from) {
  std::array<float, kLanes> lanes;
  std::transform(from, from + kLanes, lanes.begin(), convert<float, Float16>);
  return load(lanes.data());
}

inline HWY_NOINLINE void store(Vec x, Float16* to) {
  std::array<float, kLanes> lanes;
  store(x, lanes.data());
  std::transform(lanes.begin(), lanes.end(), to, convert<Float16, float>);
}
#else
using Halves = hn::Rebind<hwy::float16_t, Floats>;

HWY_INLINE Vec load(const Float16* from) {
  return hn::PromoteTo(Floats(),
                       hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
}

HWY_INLINE void store(Vec x, Float16* to) {
  hn::StoreU(hn::DemoteTo(Halves(), x.raw), Halves(), reinterpret_cast<hwy::float16_t*>(to));
}
#endif

// Loops name how many lanes they mean: `Whole`, known when compiling, or a count for a row's tail.
struct Whole {};

template <class T>
HWY_INLINE Vec load(const T* from, Whole /*lanes*/) {
  return load(from);
}

template <class T>
HWY_INLINE void store(Vec x, T* to, Whole /*lanes*/) {
  store(x, to);
}

// The lanes past the count are zero.
template <class T>
HWY_NOINLINE Vec load(const T* from, int64_t lanes) {
  std::array<T, kLanes> padded{};
  std::memcpy(padded.data(), from, lanes * sizeof(T));
  return load(padded.data());
}

template <class T>
HWY_NOINLINE void store(Vec x, T* to, int64_t lanes) {
  std::array<T, kLanes> padded;
  store(x, padded.data());
  std::memcpy(to, padded.data(), lanes * sizeof(T));
}

#if !HWY_MEM_OPS_MIGHT_FAULT
HWY_INLINE Vec load(const float* from, int64_t lanes) {
  return hn::MaskedLoad(hn::FirstN(Floats(), lanes), Floats(), from);
}

HWY_INLINE void store(Vec x, float* to, int64_t lanes) {
  hn::BlendedStore(x.raw, hn::FirstN(Floats(), lanes), Floats(), to);
}
#endif

// Replaces the lanes past the count, so that they don't disturb a sum or a maximum.
HWY_INLINE Vec pad(Vec x, Whole /*lanes*/, float /*filler*/) { return x; }
HWY_INLINE Vec pad(Vec x, int64_t lanes, float filler) {
  return select(hn::FirstN(Floats(), lanes), x, Vec(filler));
}

// A mask as the bits of a row from `first` on, which is a multiple of the lanes. A row is written
// in order.
HWY_INLINE void store_bits(Mask mask, std::uint8_t* row, int64_t first) {
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(Floats(), mask, bits.data());
  if (kLanes < 8 && first % 8 != 0) row[first / 8] |= bits[0] << (first % 8);
  else std::memcpy(row + first / 8, bits.data(), divide_up(kLanes, 8));
}

HWY_INLINE Mask load_bits(const std::uint8_t* row, int64_t first) {
  std::array<std::uint8_t, 8> bits{};
  std::memcpy(bits.data(), row + first / 8, divide_up(kLanes, 8));
  if (kLanes < 8) bits[0] >>= first % 8;
  return hn::LoadMaskBits(Floats(), bits.data());
}

// Calls `body(offset, lanes)` for each vector of a row of `count` values.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, Whole());
  if (offset < count) body(offset, count - offset);
}

// Short rows are copied so often that a call to memcpy would cost more than the copy.
HWY_INLINE void copy_row(const float* from, float* to, int64_t count) {
  if (count < kLanes) {
    if (count >= 4) {
      for (int64_t i = 0; i + 4 < count; i += 4) std::memcpy(to + i, from + i, 4 * sizeof(float));
      std::memcpy(to + count - 4, from + count - 4, 4 * sizeof(float));
    } else if (count > 0) {
      for (const int64_t i : {int64_t{0}, count / 2, count - 1}) to[i] = from[i];
    }
    return;
  }
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(load(from + i), to + i);
  store(load(from + count - kLanes), to + count - kLanes);  // the tail overlaps what came before
}

// Sums `term(offset, lanes)` over a row. Stretches are added in double, so long rows lose nothing.
template <class Term>
HWY_INLINE double sum_row(int64_t count, const Term& term) {
  constexpr int64_t kStretch = 1024;
  double total = 0;
  for (int64_t start = 0; start < count; start += kStretch) {
    Vec sum(0);
    for_each_vector(std::min(kStretch, count - start),
                    [&](int64_t i, auto lanes) { sum += pad(term(start + i, lanes), lanes, 0); });
    total += sum_lanes(sum);
  }
  return total;
}

// Loads a value, and asks for one `ahead` of it, in a walk that the processor can't follow.
template <class T, class Lanes>
HWY_INLINE Vec load_streaming(const T* from, int64_t ahead, Lanes lanes) {
  __builtin_prefetch(from + ahead, 0, 2);
  return load(from, lanes);
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
