// The one instruction at the heart of each micro-kernel: sum += a * b, on the words of
// multiplier.h.
//
// VNNI and bf16 are not part of any of Highway's targets, so they are written as assembly, which
// needs no compiler flag. Each has a twin in ordinary instructions that gives the same numbers.
#if defined(STRETTO_MULTIPLY_ADD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_MULTIPLY_ADD_INL
#undef STRETTO_MULTIPLY_ADD_INL
#else
#define STRETTO_MULTIPLY_ADD_INL
#endif

#include "kernels/cpu/multiplier.h"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

struct F32Fma {
  static constexpr Arithmetic kArithmetic = Arithmetic::f32;
  HWY_INLINE static Vec apply(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }
};

// The sum's lanes hold 32-bit integers.
struct Int12Plain {
  static constexpr Arithmetic kArithmetic = Arithmetic::int12;
  HWY_INLINE static Vec apply(Vec a, Vec b, Vec sum) {
#if HWY_ARCH_ARM_A64
    const int16x8_t left = vreinterpretq_s16_f32(a.raw.raw);
    const int16x8_t right = vreinterpretq_s16_f32(b.raw.raw);
    const int32x4_t pairs =
        vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
    sum.raw.raw = vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(sum.raw.raw), pairs));
#elif HWY_ARCH_WASM
    sum.raw.raw = wasm_i32x4_add(sum.raw.raw, wasm_i32x4_dot_i16x8(a.raw.raw, b.raw.raw));
#elif HWY_ARCH_ARM  // it has no pairwise sum of whole vectors, so the halves are parted first
    const int32x4_t left = vreinterpretq_s32_f32(a.raw.raw);
    const int32x4_t right = vreinterpretq_s32_f32(b.raw.raw);
    const int32x4_t lows =
        vmlal_s16(vreinterpretq_s32_f32(sum.raw.raw), vmovn_s32(left), vmovn_s32(right));
    sum.raw.raw =
        vreinterpretq_f32_s32(vmlal_s16(lows, vshrn_n_s32(left, 16), vshrn_n_s32(right, 16)));
#elif HWY_TARGET == HWY_SSE4
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum.raw.raw), "+x"(b.raw.raw) : "x"(a.raw.raw));
#else
    // As one statement, so that the compiler can't hoist the products and run out of registers.
    Vec pairs;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw.raw), "=&v"(pairs.raw.raw)
        : "v"(a.raw.raw), "v"(b.raw.raw));
#endif
    return sum;
  }

  // GCC spills a tile's registers if it sees them used both as floats and as integers.
  HWY_INLINE static Vec to_float(Vec sum) {
#if !HWY_ARCH_X86
    sum = hn::ConvertTo(F32Tag(), hn::BitCast(hn::RebindToSigned<F32Tag>(), sum.raw));
#elif HWY_TARGET == HWY_SSE4
    asm("cvtdq2ps %0, %0" : "+x"(sum.raw.raw));
#else
    asm("vcvtdq2ps %0, %0" : "+v"(sum.raw.raw));
#endif
    return sum;
  }
};

// The high halves come first, as in Intel's definition of VDPBF16PS.
struct Bf16Plain {
  static constexpr Arithmetic kArithmetic = Arithmetic::bf16;
  HWY_INLINE static Vec apply(Vec a, Vec b, Vec sum) {
    return fma(low(a), low(b), fma(high(a), high(b), sum));
  }

 private:
  HWY_INLINE static Vec low(Vec x) {
    return hn::BitCast(F32Tag(), hn::ShiftLeft<16>(hn::BitCast(U32Tag(), x.raw)));
  }
  HWY_INLINE static Vec high(Vec x) {
    return hn::And(x.raw, hn::BitCast(F32Tag(), hn::Set(U32Tag(), 0xFFFF0000)));
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct Int12Dot : Int12Plain {
  HWY_INLINE static Vec apply(Vec a, Vec b, Vec sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#else  // AVX-VNNI is the same instruction in AVX2's encoding
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw.raw) : "x"(a.raw.raw), "x"(b.raw.raw));
#endif
    return sum;
  }
};
#else
using Int12Dot = Int12Plain;
#endif

#if HWY_TARGET == HWY_AVX3
struct Bf16Dot : Bf16Plain {
  HWY_INLINE static Vec apply(Vec a, Vec b, Vec sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return sum;
  }
};
#else
using Bf16Dot = Bf16Plain;
#endif

// Calls `body(MultiplyAdd{})` with the multiplier's instruction.
template <class Body>
HWY_INLINE void with_multiply_add(Multiplier multiplier, const Body& body) {
  const bool is_int12 = multiplier.arithmetic == Arithmetic::int12;
  if (multiplier.is_f32()) body(F32Fma());
  else if (is_int12 && multiplier.dot_instructions) body(Int12Dot());
  else if (is_int12) body(Int12Plain());
  else if (multiplier.dot_instructions) body(Bf16Dot());
  else body(Bf16Plain());
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
