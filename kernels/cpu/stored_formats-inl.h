// Reading weights as floats, straight from the format that stores them. A new format is one
// `unscaled` function and one line of `with_format`.
#if defined(STRETTO_STORED_FORMATS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_STORED_FORMATS_INL
#undef STRETTO_STORED_FORMATS_INL
#else
#define STRETTO_STORED_FORMATS_INL
#endif

#include "kernels/quantized.h"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// How many weights one Stored holds.
template <class Stored>
inline constexpr int64_t kValuesIn = sizeof(Stored) > sizeof(float) ? kBlockValues : 1;

// Calls `body(data)` with a typed pointer to a matrix's values or blocks.
template <class Matrix, class Body>
HWY_INLINE void with_format(const Matrix& matrix, const Body& body) {
  const Source values = matrix.values;
  if (matrix.quantization == Quantization::int8) body(values.as<Int8Block>());
  else if (matrix.quantization == Quantization::int4) body(values.as<Int4Block>());
  else if (values.dtype == DType::bf16) body(values.as<BFloat16>());
  else if (values.dtype == DType::f16) body(values.as<Float16>());
  else body(values.as<float>());
}

// A block's scale, in every lane. It is finite, so Highway's conversion is right on SSE4 too.
HWY_INLINE Vec broadcast_scale(Float16 scale) {
  const auto bits = hn::Set(hn::Rebind<std::uint16_t, F32Tag>(), scale.bits);
  return hn::PromoteTo(F32Tag(), hn::BitCast(hn::Rebind<hwy::float16_t, F32Tag>(), bits));
}

// Each gives one vector of a run of kBlockValues weights, from weight `i` on, without its scale.
template <class Float>
HWY_INLINE Vec unscaled(const Float* run, int64_t i) {
  return load(run + i);
}

HWY_INLINE Vec unscaled(const Int8Block* block, int64_t i) {
  const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, F32Tag>(), block->levels.data() + i);
  return hn::ConvertTo(F32Tag(), hn::PromoteTo(hn::RebindToSigned<F32Tag>(), bytes));
}

HWY_INLINE Vec unscaled(const Int4Block* block, int64_t i) {
  constexpr int64_t kHalf = kBlockValues / 2;
  const hn::RebindToSigned<F32Tag> words;
  const auto pairs = hn::PromoteTo(
      words, hn::LoadU(hn::Rebind<std::uint8_t, F32Tag>(), block->levels.data() + i % kHalf));
  const auto levels = i < kHalf ? hn::And(pairs, hn::Set(words, 15)) : hn::ShiftRight<4>(pairs);
  return hn::ConvertTo(F32Tag(), hn::Sub(levels, hn::Set(words, 8)));
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
