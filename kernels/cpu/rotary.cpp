// Rotary position embeddings (Su et al., 2021): each pair of a head's values is a point in the
// plane, which turns by an angle in proportion to its token's position. The dot product of a query
// and a key then depends on their positions only through the distance between them.
//
// Threads divide the rows. There is no table: a row's sines and cosines are computed a vector at a
// time, and serve all of its heads. Angles are reduced to one turn in double, so that a late
// position is as exact as an early one.
//
// Read reference_rotate first: it defines the result.
#include "kernels/rotary.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/rotary.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// The angles of one vector of a row's pairs, from -pi to pi.
Vec reduced_angles(const Rotary& r, int64_t row, int64_t first) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const double turns_per_radian = static_cast<double>(r.positions[row]) / kTurn;
  std::array<float, kLanes> angles{};
  for (int64_t i = 0; i < std::min(kLanes, r.pairs - first); ++i) {
    const double turns = turns_per_radian * r.frequencies[first + i];
    angles[i] = static_cast<float>((turns - std::rint(turns)) * kTurn);
  }
  return load(angles.data());
}

template <class T>
void rotate_row(const Rotary& r, int64_t row, const T* x, T* y) {
  for_each_vector(r.pairs, [&](int64_t first, auto lanes) {
    const Vec angle = reduced_angles(r, row, first);
    const Vec cosine = cos(angle);
    const Vec sine = sin(angle);
    for (int64_t head = 0; head < r.heads; ++head) {
      const int64_t i = (row * r.heads + head) * 2 * r.pairs + first;
      const Vec a = load(x + i, lanes);
      const Vec b = load(x + i + r.pairs, lanes);
      store(fnma(b, sine, a * cosine), y + i, lanes);
      store(fma(a, sine, b * cosine), y + i + r.pairs, lanes);
    }
  });
}

void rotate_rows(const Context& context, const Rotary& r, Source x, Target y) {
  with_simd_type(y.dtype, [&]<class T>(T) {
    balanced_for(context, r.rows, 2 * r.heads * r.pairs, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        rotate_row(r, row, x.as<T>(), y.as<T>());
    });
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

void reference_rotate(const Rotary& r, Source x, Target y) {
  for (int64_t head = 0; head < r.rows * r.heads; ++head) {
    const int64_t position = r.positions[head / r.heads];
    for (int64_t pair = 0; pair < r.pairs; ++pair) {
      const double angle = static_cast<double>(position) * r.frequencies[pair];
      const int64_t a = head * 2 * r.pairs + pair;
      const int64_t b = a + r.pairs;
      y.set(a, x[a] * std::cos(angle) - x[b] * std::sin(angle));
      y.set(b, x[a] * std::sin(angle) + x[b] * std::cos(angle));
    }
  }
}

}  // namespace

void rotate(const Context& context, const Rotary& rotary, Source x, Target y) {
  if (context.is_gpu()) return cuda::rotate(context, rotary, x, y);
  if (!context.uses_simd(y.dtype)) return reference_rotate(rotary, x, y);
  STRETTO_SIMD(context, rotate_rows)(context, rotary, x, y);
}

}  // namespace stretto::kernels
#endif
