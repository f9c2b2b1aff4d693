// SIMD kernels that are written once, compiled for each instruction set, and chosen at run time.
//
// This is the only public header that needs Highway's headers (libhwy-dev), so no other includes
// it. Nothing of Highway's is linked. Highway compiles a source file once for each instruction set
// by including it again, so the file must name itself, by a path that the include path finds:
//
//   #define HWY_TARGET_INCLUDE "my_op.cpp"
//   #include <stretto/kernels/simd.h>
//
//   HWY_BEFORE_NAMESPACE();
//   namespace mine::HWY_NAMESPACE {  // compiled for each instruction set
//   using namespace stretto::kernels::HWY_NAMESPACE;
//   void twice(const float* x, float* y, int64_t count) {
//     for_each_vector(count, [&](int64_t i, auto lanes) {
//       store(Vec(2) * load(x + i, lanes), y + i, lanes);
//     });
//   }
//   }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE  // compiled once; in namespace mine, STRETTO_SIMD(context, twice) is that
//   function #endif
//
// Give the compiler no flag such as -mavx2: only the code between the two macros gets the newer
// instructions, so the program still runs on an older processor.
#ifndef STRETTO_SIMD
#ifdef HWY_TARGETS
#error "Include <stretto/kernels/simd.h> before Highway's headers: it chooses their targets."
#endif

// Highway's assertions and its own dispatcher live in libhwy, which Debian ships only as a shared
// library. So the assertions are off, and STRETTO_SIMD does the dispatch.
#define HWY_IS_DEBUG_BUILD 0
#define HWY_DISABLE_PCLMUL_AES

#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_SSE4  // older processors run the reference loops
// Only Stretto's own build defines this. A library built without AVX-512 never chooses it, so code
// outside may always compile for it.
#if defined(STRETTO_HAS_AVX512) && !STRETTO_HAS_AVX512
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2))
#else
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2 | HWY_AVX3))
#endif
/// The version of `function` for the context's instruction set. Ask `context.uses_simd` first.
#define STRETTO_SIMD(context, function)                                \
  ((context).isa == ::stretto::Isa::avx512 ? HWY_CHOOSE_AVX3(function) \
   : (context).isa == ::stretto::Isa::avx2 ? HWY_CHOOSE_AVX2(function) \
                                           : HWY_CHOOSE_SSE4(function))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define STRETTO_SIMD(context, function) \
  ((context).isa != ::stretto::Isa::none ? &HWY_STATIC_DISPATCH(function) : nullptr)
#endif

// These come before Highway's headers, so that their inline functions stay baseline code.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "stretto/kernels/parallel.h"

#ifdef HWY_TARGET_INCLUDE
#include <hwy/foreach_target.h>
#endif
#endif  // STRETTO_SIMD

// The rest is compiled once for each instruction set, so its guard resets whenever Highway moves
// on.
#if defined(STRETTO_SIMD_PER_TARGET) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_PER_TARGET
#undef STRETTO_SIMD_PER_TARGET
#else
#define STRETTO_SIMD_PER_TARGET
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

/// Highway's own operations, for whatever `Vec` lacks: `Vec(hn::Max(a.raw, b.raw))`.
namespace hn = hwy::HWY_NAMESPACE;

using F32Tag = hn::ScalableTag<float>;        ///< Highway's tag for a full vector of floats.
using U32Tag = hn::RebindToUnsigned<F32Tag>;  ///< The same for their bits.
using Mask = hn::Mask<F32Tag>;  ///< The result of a comparison: one truth value in each lane.
/// The floats in a `Vec`: 4, 8 or 16.
inline constexpr int64_t kLanes = hn::MaxLanes(F32Tag());

/// One SIMD register of floats. `Vec(2)` has that number in every lane.
struct Vec {
  hn::Vec<F32Tag> raw;

  Vec() = default;
  HWY_INLINE Vec(hn::Vec<F32Tag> lanes) : raw(lanes) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE explicit Vec(Number value) : raw(hn::Set(F32Tag(), static_cast<float>(value))) {}
};

/// Arithmetic and comparisons work lane by lane.
HWY_INLINE Vec operator+(Vec a, Vec b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Vec operator-(Vec a, Vec b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Vec operator*(Vec a, Vec b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Vec operator-(Vec x) { return hn::Neg(x.raw); }
HWY_INLINE void operator+=(Vec& a, Vec b) { a = a + b; }
HWY_INLINE Mask operator<(Vec a, Vec b) { return hn::Lt(a.raw, b.raw); }
HWY_INLINE Mask operator<=(Vec a, Vec b) { return hn::Le(a.raw, b.raw); }
HWY_INLINE Mask operator==(Vec a, Vec b) { return hn::Eq(a.raw, b.raw); }
HWY_INLINE Mask is_nan(Vec x) { return hn::Not(x == x); }  // NOLINT(misc-redundant-expression)
/// `a` in the lanes where the mask holds, and `b` in the others.
HWY_INLINE Vec select(Mask mask, Vec a, Vec b) { return hn::IfThenElse(mask, a.raw, b.raw); }
/// c + a * b, with one rounding where the processor has FMA.
HWY_INLINE Vec fma(Vec a, Vec b, Vec c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
/// c - a * b, likewise.
HWY_INLINE Vec fnma(Vec a, Vec b, Vec c) { return hn::NegMulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE Vec abs(Vec x) { return hn::Abs(x.raw); }
#if HWY_ARCH_ARM_V7
// 32-bit NEON only estimates these two, so 6 / 3 might not be 2. The scalar unit is exact.
HWY_INLINE Vec operator/(Vec a, Vec b) { return hn::Vec<F32Tag>(a.raw.raw / b.raw.raw); }
HWY_INLINE Vec sqrt(Vec x) {
  for (int lane = 0; lane < 4; ++lane) x.raw.raw[lane] = __builtin_sqrtf(x.raw.raw[lane]);
  return x;
}
#else
HWY_INLINE Vec operator/(Vec a, Vec b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Vec sqrt(Vec x) { return hn::Sqrt(x.raw); }
#endif
/// The sum of all the lanes.
HWY_INLINE float sum_lanes(Vec x) { return hn::GetLane(hn::SumOfLanes(F32Tag(), x.raw)); }

/// Loads and stores move kLanes values, need no alignment, and convert narrower types to and from
/// float. 16-bit values round to the nearest.
HWY_INLINE Vec load(const float* from) { return hn::LoadU(F32Tag(), from); }
HWY_INLINE void store(Vec x, float* to) { hn::StoreU(x.raw, F32Tag(), to); }

HWY_INLINE Vec load(const std::uint8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, F32Tag>(), from);
  return hn::ConvertTo(F32Tag(), hn::PromoteTo(hn::RebindToSigned<F32Tag>(), bytes));
}

/// The lanes must hold whole numbers from 0 to 255.
HWY_INLINE void store(Vec x, std::uint8_t* to) {
  const hn::Rebind<std::uint8_t, F32Tag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(x.raw)), bytes, to);
}

HWY_INLINE Vec load(const BFloat16* from) {
  const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, F32Tag>(), &from->bits);
  return hn::BitCast(F32Tag(), hn::ShiftLeft<16>(hn::PromoteTo(U32Tag(), bits)));
}

namespace simd_detail {
// The nearest bf16 is the high half of each lane. Highway's own conversion truncates, which would
// bias every sum. Rounding could carry a NaN's bits over into zero, so NaNs are set apart.
HWY_INLINE hn::Vec<U32Tag> rounded_to_bf16(Vec x) {
  const auto bits = hn::BitCast(U32Tag(), x.raw);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(U32Tag(), 1));
  return hn::IfThenElse(hn::RebindMask(U32Tag(), x == x),  // NOLINT(misc-redundant-expression)
                        hn::Add(hn::Add(bits, hn::Set(U32Tag(), 0x7FFF)), odd),
                        hn::Set(U32Tag(), 0x7FC00000));
}

HWY_INLINE auto bf16_bits(Vec x) {
  const hn::Repartition<std::uint16_t, F32Tag> both;
  const auto rounded = hn::BitCast(both, rounded_to_bf16(x));
  return hn::LowerHalf(hn::Half<decltype(both)>(), hn::ConcatOdd(both, rounded, rounded));
}
}  // namespace simd_detail

HWY_INLINE void store(Vec x, BFloat16* to) {
  hn::StoreU(simd_detail::bf16_bits(x), hn::Rebind<std::uint16_t, F32Tag>(), &to->bits);
}

// These have no instruction that converts f16, and Highway's emulation of one loses infinities.
#if HWY_TARGET == HWY_SSE4 || HWY_ARCH_WASM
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
HWY_INLINE Vec load(const Float16* from) {
  const hn::Rebind<hwy::float16_t, F32Tag> halves;
  return hn::PromoteTo(F32Tag(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
}

HWY_INLINE void store(Vec x, Float16* to) {
  const hn::Rebind<hwy::float16_t, F32Tag> halves;
  hn::StoreU(hn::DemoteTo(halves, x.raw), halves, reinterpret_cast<hwy::float16_t*>(to));
}
#endif

/// The forms below take a number of lanes: `AllLanes`, which costs nothing at run time, or a count
/// below kLanes for the tail of a row. They touch no memory past that count.
struct AllLanes {};

template <class T>
HWY_INLINE Vec load(const T* from, AllLanes /*lanes*/) {
  return load(from);
}

template <class T>
HWY_INLINE void store(Vec x, T* to, AllLanes /*lanes*/) {
  store(x, to);
}

/// The lanes past the count are zero.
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
  return hn::MaskedLoad(hn::FirstN(F32Tag(), lanes), F32Tag(), from);
}

HWY_INLINE void store(Vec x, float* to, int64_t lanes) {
  hn::BlendedStore(x.raw, hn::FirstN(F32Tag(), lanes), F32Tag(), to);
}

HWY_INLINE Vec load(const BFloat16* from, int64_t lanes) {
  const hn::Rebind<std::uint16_t, F32Tag> halves;
  const auto bits = hn::MaskedLoad(hn::FirstN(halves, lanes), halves, &from->bits);
  return hn::BitCast(F32Tag(), hn::ShiftLeft<16>(hn::PromoteTo(U32Tag(), bits)));
}

HWY_INLINE void store(Vec x, BFloat16* to, int64_t lanes) {
  const hn::Rebind<std::uint16_t, F32Tag> halves;
  hn::BlendedStore(simd_detail::bf16_bits(x), hn::FirstN(halves, lanes), halves, &to->bits);
}
#endif

/// Replaces the lanes past the count, so that they don't disturb a sum or a maximum.
HWY_INLINE Vec fill_tail(Vec x, AllLanes /*lanes*/, float /*filler*/) { return x; }
HWY_INLINE Vec fill_tail(Vec x, int64_t lanes, float filler) {
  return select(hn::FirstN(F32Tag(), lanes), x, Vec(filler));
}

/// Calls `body(offset, lanes)` for each vector of a row of `count` values, its tail included.
/// Declare `lanes` as `auto`, and pass it on to `load` and `store`.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, AllLanes());
  if (offset < count) body(offset, count - offset);
}

/// Sums `term(offset, lanes)` over a row. Blocks of 1024 values are summed in float and added up in
/// double, so the rounding error doesn't grow with the length of the row.
template <class Term>
HWY_INLINE double sum_row(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 1024;
  double total = 0;
  for (int64_t start = 0; start < count; start += kBlock) {
    Vec sum(0);
    for_each_vector(std::min(kBlock, count - start), [&](int64_t i, auto lanes) {
      sum += fill_tail(term(start + i, lanes), lanes, 0);
    });
    total += sum_lanes(sum);
  }
  return total;
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
