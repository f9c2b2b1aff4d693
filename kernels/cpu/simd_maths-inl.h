// The element-wise formulas on `Vec`. Highway's functions hold only inside a stated range, so each
// is completed here with the infinities and NaNs that the standard library gives.
#if defined(STRETTO_SIMD_MATHS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_MATHS_INL
#undef STRETTO_SIMD_MATHS_INL
#else
#define STRETTO_SIMD_MATHS_INL
#endif

#include "kernels/elementwise.h"
#include "stretto/base/error.h"
#include "stretto/kernels/simd.h"

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

HWY_INLINE Vec floor(Vec x) { return hn::Floor(x.raw); }
HWY_INLINE Vec round(Vec x) { return hn::Round(x.raw); }
HWY_INLINE Vec copy_sign(Vec magnitude, Vec sign) { return hn::CopySign(magnitude.raw, sign.raw); }

// Applies a scalar function to each lane, for what is rare and hard to do accurately in SIMD.
inline HWY_NOINLINE Vec lane_by_lane(Vec a, Vec b, float (*function)(float, float)) {
  std::array<float, kLanes> left;
  std::array<float, kLanes> right;
  store(a, left.data());
  store(b, right.data());
  for (int64_t i = 0; i < kLanes; ++i) left[i] = function(left[i], right[i]);
  return load(left.data());
}

inline Vec pow(Vec a, Vec b) { return lane_by_lane(a, b, ::powf); }
inline Vec atan2(Vec y, Vec x) { return lane_by_lane(y, x, ::atan2f); }
inline Vec fmod(Vec a, Vec b) { return lane_by_lane(a, b, ::fmodf); }

// Infinity where exp overflows, NaN for NaN, and `result` elsewhere.
HWY_INLINE Vec unless_exp_overflows(Vec x, Vec result) {
  return select(x <= Vec(88.7228), result, x + Vec(INFINITY));
}

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) return Vec(c0);
  else return fma(polynomial(x, rest...), x, Vec(c0));
}

// exp(x) = 2^n exp(r), with r small enough for Taylor's series. What would be denormal is 0.
HWY_INLINE Vec exp_below_overflow(Vec x) {
  const Vec shift(0x1.8p23);  // adding it rounds to a whole number, which lands in the lowest bits
  const Vec shifted = fma(x, Vec(std::numbers::log2e), shift);
  const Vec n = shifted - shift;
  constexpr double kRoughLn2 = 355.0 / 512;  // n times this is exact
  const Vec r = fnma(n, Vec(std::numbers::ln2 - kRoughLn2), fnma(n, Vec(kRoughLn2), x));
  const Vec series =
      polynomial(r, 1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(U32Tag(), shifted.raw));
  return select(Vec(-87.3365) < x,
                hn::BitCast(F32Tag(), hn::Add(hn::BitCast(U32Tag(), series.raw), exponent)),
                Vec(0));
}

HWY_INLINE Vec exp(Vec x) { return unless_exp_overflows(x, exp_below_overflow(x)); }

inline Vec expm1(Vec x) {
  return unless_exp_overflows(x, hn::Expm1(F32Tag(), hn::Max(x.raw, Vec(-100).raw)));
}

// The logarithm of `argument`: `result` where that is positive and finite.
HWY_INLINE Vec unless_log_is_special(Vec argument, Vec result) {
  const Vec not_positive = select(argument == Vec(0), Vec(-INFINITY), Vec(NAN));
  return select(Vec(0) < argument, select(argument < Vec(INFINITY), result, argument),
                not_positive);
}

inline Vec log(Vec x) { return unless_log_is_special(x, hn::Log(F32Tag(), x.raw)); }

inline Vec log1p(Vec x) {
  // The quotient repairs what rounding 1 + x lost.
  const Vec sum = x + Vec(1);
  const Vec repair = select(sum < Vec(INFINITY), x / (sum - Vec(1)), Vec(1));
  return select(sum == Vec(1), x, log(sum) * repair);
}

inline Vec tanh(Vec x) {
  const Vec grown = expm1(Vec(2) * select(Vec(10) < abs(x), Vec(10), abs(x)));
  return copy_sign(grown / (grown + Vec(2)), x);
}

// Beyond this, reducing an angle in float loses too many digits.
HWY_INLINE bool is_small_angle(Vec x) { return hn::AllTrue(F32Tag(), abs(x) < Vec(1000)); }
inline float sine_of_first(float x, float /*unused*/) { return std::sin(x); }
inline float cosine_of_first(float x, float /*unused*/) { return std::cos(x); }

inline Vec sin(Vec x) {
  return is_small_angle(x) ? Vec(hn::Sin(F32Tag(), x.raw)) : lane_by_lane(x, x, sine_of_first);
}

inline Vec cos(Vec x) {
  return is_small_angle(x) ? Vec(hn::Cos(F32Tag(), x.raw)) : lane_by_lane(x, x, cosine_of_first);
}

// erfc(|x|) / exp(-x^2), by Abramowitz and Stegun's formula 7.1.26. erfc is then good to 1.5e-7.
HWY_INLINE Vec scaled_erfc(Vec x) {
  const Vec t = Vec(1) / fma(abs(x), Vec(0.3275911), Vec(1));
  return t * polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
}

// Near zero, that would be too coarse, and Taylor's series takes over.
HWY_INLINE Vec erf(Vec x) {
  const Vec square = x * x;
  const Vec series = x * Vec(2 * std::numbers::inv_sqrtpi) *
                     polynomial(square, 1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320);
  return select(square < Vec(0.25), series,
                copy_sign(fnma(scaled_erfc(x), exp_below_overflow(-square), Vec(1)), x));
}

// These overloads replace the generic ones of formulas-inl.h: GELU needs no Taylor series near
// zero, and its derivative can share one exponential with it.
HWY_INLINE Vec normal_cdf(Vec x, Vec bell) {
  const Vec tail = scaled_erfc(x * Vec(std::numbers::sqrt2 / 2)) * bell;
  return select(x < Vec(0), tail, Vec(1) - tail);
}

HWY_INLINE Vec half_bell(Vec x) {
  return exp_below_overflow(fma(x * x, Vec(-0.5), Vec(-std::numbers::ln2)));
}
HWY_INLINE Vec normal_cdf(Vec x) { return normal_cdf(x, half_bell(x)); }
HWY_INLINE Vec gelu_slope(Vec x) {
  const Vec bell = half_bell(x);
  return fma(x * Vec(std::numbers::inv_sqrtpi * std::numbers::sqrt2), bell, normal_cdf(x, bell));
}

#include "kernels/formulas-inl.h"

inline HWY_NOINLINE Vec activate_out_of_line(Activation activation, Vec x) {
  return activate(activation, x);
}

inline HWY_NOINLINE Vec activate_backward_out_of_line(Activation activation, Vec dy, Vec x) {
  return activate_backward(activation, dy, x);
}

// For loops that choose their activation at run time: only the cheap ones are inlined.
HWY_INLINE Vec fused_activate(Activation activation, Vec x) {
  if (activation == Activation::relu) return relu(x);
  return HWY_LIKELY(activation == Activation::none) ? x : activate_out_of_line(activation, x);
}

HWY_INLINE Vec fused_activate_backward(Activation activation, Vec dy, Vec x) {
  if (activation == Activation::relu) return relu_backward(dy, x);
  return HWY_LIKELY(activation == Activation::none)
             ? dy
             : activate_backward_out_of_line(activation, dy, x);
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
