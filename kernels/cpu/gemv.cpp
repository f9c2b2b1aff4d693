// GEMV: GEMM for an A of a few rows, as in generation and in LoRA's thin products.
//
// Each value of B is used only a few times, so packing it would cost more than the arithmetic, and
// the limit is how fast memory delivers it. B is therefore read once, in place, and in the format
// that stores it. Activations and sums stay f32. Threads divide B's columns.
//
//   dot_products     B's columns are contiguous, as a linear layer's weights are. A tile of dot
//                    products stays in registers, with the lanes along K, while the columns after
//                    it are prefetched.
//   weighted_sums    B's rows are contiguous. The micro-kernel takes a few of them at a time.
//
// Anything else goes to gemm, whose reference loop defines the result. Read dot_tile first.
#include "build_config.h"
#include "kernels/cpu/converted.h"
#include "kernels/gemm.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/gemv.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/stored_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int kDotRows = kTileVectors;  // with kDotColumns, half of the registers
constexpr int kDotColumns = 4;
constexpr int64_t kPrefetchBytes = 4096;  // covers memory's latency

// Adds the products of kBlockValues values and weights to `sum`. A quantised block's scale is
// applied once, to their total.
template <class Stored>
HWY_INLINE Vec add_block(const float* x, const Stored* weights, Vec sum) {
  constexpr bool kHasScale = kValuesIn<Stored> != 1;
  Vec total = kHasScale ? load(x) * unscaled(weights, 0) : fma(load(x), unscaled(weights, 0), sum);
#pragma GCC unroll 8
  for (int64_t i = kLanes; i < kBlockValues; i += kLanes)
    total = fma(load(x + i), unscaled(weights, i), total);
  if constexpr (kHasScale) return fma(total, broadcast_scale(weights->scale), sum);
  else return total;
}

// A tile that overhangs the result repeats the last row or column, and stores only what is inside.
template <int kRows, class Stored>
HWY_NOINLINE void dot_tile(const Gemm& p, const Stored* b, int64_t row, int64_t column) {
  constexpr int64_t kStep = kBlockValues / kValuesIn<Stored>;
  const int64_t stride = p.b.column_stride / kValuesIn<Stored>;
  const float* rows[kRows];
  const Stored* columns[kDotColumns];
  Vec sums[kRows][kDotColumns];
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r)
    rows[r] = p.a.values.as<float>() + std::min(row + r, p.m - 1) * p.a.row_stride;
#pragma GCC unroll 4
  for (int c = 0; c < kDotColumns; ++c) columns[c] = b + std::min(column + c, p.n - 1) * stride;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kDotColumns; ++i) sums[i / kDotColumns][i % kDotColumns] = Vec(0);

  // The prefetches walk through memory in order, as fast as the tile consumes it.
  constexpr int64_t kStepBytes = kDotColumns * kStep * sizeof(Stored);
  const char* ahead = reinterpret_cast<const char*>(columns[kDotColumns - 1]) + kPrefetchBytes;
  int64_t k = 0;
  for (; k + kBlockValues <= p.k; k += kBlockValues, ahead += kStepBytes) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kStepBytes; i += kCacheLineBytes) __builtin_prefetch(ahead + i);
#pragma GCC unroll 4
    for (int c = 0; c < kDotColumns; ++c) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) sums[r][c] = add_block(rows[r] + k, columns[c], sums[r][c]);
      columns[c] += kStep;
    }
  }

  float totals[kRows][kDotColumns];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kDotColumns; ++i)
    totals[i / kDotColumns][i % kDotColumns] = sum_lanes(sums[i / kDotColumns][i % kDotColumns]);
  for (int r = 0; r < std::min<int64_t>(kRows, p.m - row); ++r) {
    float* out = p.out.as<float>() + (row + r) * p.n + column;
    for (int c = 0; c < std::min<int64_t>(kDotColumns, p.n - column); ++c) {
      if constexpr (kValuesIn<Stored> == 1) {
        for (int64_t i = 0; k + i < p.k; ++i)
          totals[r][c] += rows[r][k + i] * convert<float>(columns[c][i]);
      }
      out[c] = p.accumulate ? out[c] + totals[r][c] : totals[r][c];
    }
  }
}

void dot_products(const Gemm& p, int64_t first, int64_t end) {
  with_format(p.b, [&](const auto* b) {
    for (int64_t column = first; column < end; column += kDotColumns) {
      int64_t row = 0;
      for (; row + 1 < p.m; row += kDotRows) dot_tile<kDotRows>(p, b, row, column);
      if (row < p.m) dot_tile<1>(p, b, row, column);
    }
  });
}

void weighted_sums(const Gemm& p, int64_t first, int64_t end) {
  constexpr int64_t kRowsAtOnce = 16;  // each is a stream that the hardware prefetcher must follow
  constexpr int64_t kMostConverted = 256;
  alignas(kCacheLineBytes) float converted[kRowsAtOnce * kMostConverted];
  const Lines b{p.b.values, 1, p.b.row_stride};
  const int64_t width = b.is_f32() ? end - first : kMostConverted;
  for (int64_t k = 0; k < p.k; k += kRowsAtOnce) {
    const int64_t k_size = std::min(kRowsAtOnce, p.k - k);
    for (int64_t column = first; column < end; column += width) {
      const int64_t columns = std::min(width, end - column);
      gemm_block({p.a.values.as<float>() + k, p.a.row_stride, 1},
                 b.is_f32() ? BlockB{b.values.as<float>() + k * b.k_stride + column, b.k_stride}
                            : pack_b({}, b.from(column, k), columns, k_size, converted),
                 {p.out.as<float>() + column, p.n, p.accumulate || k > 0}, p.m, columns, k_size);
    }
  }
}

// False, having changed nothing, if neither form can read this B.
bool gemv(const Context& context, const Gemm& p) {
  const bool has_contiguous_columns = p.b.row_stride == 1;
  if (!has_contiguous_columns &&
      (p.b.column_stride != 1 || p.b.quantization != Quantization::none || p.n % kLanes != 0))
    return false;
  // A thread's range is whole cache lines of the result.
  parallel_for(context, divide_up(p.n, kCacheLine), p.m * p.k * kCacheLine, [&](Range lines) {
    const int64_t first = lines.begin * kCacheLine;
    const int64_t end = std::min(lines.end * kCacheLine, p.n);
    (has_contiguous_columns ? dot_products : weighted_sums)(p, first, end);
    finish_block(p.out.as<float>() + first, p.n, p.m, end - first,
                 {p.out + first, p.n, p.bias ? p.bias.as<float>() + first : nullptr, p.activation});
  });
  return true;
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

void gemv(const Context& context, const Gemm& p) {
  constexpr int64_t kMostRows = 16;  // more of them amortise packing
  const bool is_thin = p.batch == 1 && p.m <= kMostRows && p.k > 0 && p.a.column_stride == 1;
  if (is_thin && p.low_rank.rank > 0) return multiply_terms_apart(context, p, gemv);
  if (!is_thin || context.is_gpu() || !context.uses_simd(p.out.dtype) || p.activated)
    return gemm(context, p);
  // These three are small, so converting them costs little.
  const Converted a(context, DType::f32, p.a.values,
                    p.m > 0 ? (p.m - 1) * p.a.row_stride + p.k : 0);
  const Converted bias(context, DType::f32, p.bias, p.n);
  const Converted out(context, DType::f32, p.out, p.m * p.n, p.accumulate);
  Gemm wide = p;
  wide.a.values = a.array();
  wide.bias = bias.array();
  wide.out = out.array();
  if (STRETTO_SIMD(context, gemv)(context, wide)) out.write_back();
  else gemm(context, p);
}

}  // namespace stretto::kernels
#endif
