// The one-dimensional transforms of Winograd's F(4, 3): four outputs of a three-tap filter from six
// multiplications. Applied along rows and then columns they give F(4x4, 3x3).
//
// Polynomials are evaluated at 0, +-a, +-b and infinity. The usual a = 1 and b = 2 save three
// multiplications, but their larger powers magnify rounding errors several times more.
#if defined(STRETTO_WINOGRAD_TRANSFORMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_TRANSFORMS_INL
#undef STRETTO_WINOGRAD_TRANSFORMS_INL
#else
#define STRETTO_WINOGRAD_TRANSFORMS_INL
#endif

#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::winograd {

inline constexpr double kA = 0.625;
inline constexpr double kB = 1.5;
inline constexpr double kA2 = kA * kA;
inline constexpr double kB2 = kB * kB;
// The denominators of Lagrange interpolation, inverted. The filters carry them.
inline constexpr double kWeight0 = 1 / (kA2 * kB2);
inline constexpr double kWeightA = 1 / (2 * kA2 * (kA2 - kB2));
inline constexpr double kWeightB = 1 / (2 * kB2 * (kB2 - kA2));

template <std::size_t kSize>
using Line = std::array<Vec, kSize>;

// Six inputs to six points.
struct InputTransform {
  static constexpr int kFrom = 6, kTo = 6;
  HWY_INLINE static Line<6> apply(const Line<6>& d) {
    const Vec even_a = fnma(Vec(kB2), d[2], d[4]);
    const Vec odd_a = fnma(Vec(kB2), d[1], d[3]);
    const Vec even_b = fnma(Vec(kA2), d[2], d[4]);
    const Vec odd_b = fnma(Vec(kA2), d[1], d[3]);
    return {fnma(Vec(kA2), fnma(Vec(kB2), d[0], d[2]), even_a),
            fma(Vec(kA), odd_a, even_a),
            fnma(Vec(kA), odd_a, even_a),
            fma(Vec(kB), odd_b, even_b),
            fnma(Vec(kB), odd_b, even_b),
            fnma(Vec(kA2), odd_a, fnma(Vec(kB2), d[3], d[5]))};
  }
};

// Six products to four outputs.
struct OutputTransform {
  static constexpr int kFrom = 6, kTo = 4;
  HWY_INLINE static Line<4> apply(const Line<6>& m) {
    const Vec even_a = m[1] + m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_a = (m[1] - m[2]) * Vec(kA);
    const Vec odd_b = (m[3] - m[4]) * Vec(kB);
    return {m[0] + even_a + even_b, odd_a + odd_b, fma(Vec(kA2), even_a, Vec(kB2) * even_b),
            fma(Vec(kA2), odd_a, fma(Vec(kB2), odd_b, m[5]))};
  }
};

// The transpose of OutputTransform, for the weight gradient.
struct OutputAdjoint {
  static constexpr int kFrom = 4, kTo = 6;
  HWY_INLINE static Line<6> apply(const Line<4>& y) {
    const Vec even_a = fma(Vec(kA2), y[2], y[0]);
    const Vec odd_a = fma(Vec(kA2), y[3], y[1]);
    const Vec even_b = fma(Vec(kB2), y[2], y[0]);
    const Vec odd_b = fma(Vec(kB2), y[3], y[1]);
    return {y[0],
            fma(Vec(kA), odd_a, even_a),
            fnma(Vec(kA), odd_a, even_a),
            fma(Vec(kB), odd_b, even_b),
            fnma(Vec(kB), odd_b, even_b),
            y[3]};
  }
};

// Three taps to six points.
struct FilterTransform {
  static constexpr int kFrom = 3, kTo = 6;
  HWY_INLINE static Line<6> apply(const Line<3>& g) {
    const Vec even_a = fma(Vec(kA2), g[2], g[0]) * Vec(kWeightA);
    const Vec even_b = fma(Vec(kB2), g[2], g[0]) * Vec(kWeightB);
    return {g[0] * Vec(kWeight0),
            fma(Vec(kA * kWeightA), g[1], even_a),
            fnma(Vec(kA * kWeightA), g[1], even_a),
            fma(Vec(kB * kWeightB), g[1], even_b),
            fnma(Vec(kB * kWeightB), g[1], even_b),
            g[2]};
  }
};

// The transpose of FilterTransform.
struct FilterAdjoint {
  static constexpr int kFrom = 6, kTo = 3;
  HWY_INLINE static Line<3> apply(const Line<6>& u) {
    const Vec even_a = (u[1] + u[2]) * Vec(kWeightA);
    const Vec even_b = (u[3] + u[4]) * Vec(kWeightB);
    return {fma(Vec(kWeight0), u[0], even_a + even_b),
            fma(Vec(kA * kWeightA), u[1] - u[2], Vec(kB * kWeightB) * (u[3] - u[4])),
            fma(Vec(kA2), even_a, fma(Vec(kB2), even_b, u[5]))};
  }
};

// Transforms a square of vectors, given by `read(row, column)`, into `write(row, column, value)`.
template <class Transform, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  std::array<Line<Transform::kTo>, Transform::kFrom> halfway;
  Line<Transform::kFrom> line;
#pragma GCC unroll 6
  for (int row = 0; row < Transform::kFrom; ++row) {
#pragma GCC unroll 6
    for (int column = 0; column < Transform::kFrom; ++column) line[column] = read(row, column);
    halfway[row] = Transform::apply(line);
  }
#pragma GCC unroll 6
  for (int column = 0; column < Transform::kTo; ++column) {
#pragma GCC unroll 6
    for (int row = 0; row < Transform::kFrom; ++row) line[row] = halfway[row][column];
    const Line<Transform::kTo> result = Transform::apply(line);
#pragma GCC unroll 6
    for (int row = 0; row < Transform::kTo; ++row) write(row, column, result[row]);
  }
}

}  // namespace stretto::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
