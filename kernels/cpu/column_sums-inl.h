// Two sums down each column of a matrix at once, which the norms' statistics and gradients need.
//
// The matrix is read in blocks of 4 to 32 rows. Within a block, each vector of columns takes its
// turn, so that a column's sums and constants stay in registers while the block stays in cache.
// Threads divide the rows. Each chunk keeps its own sums, which are added in a fixed order.
#if defined(STRETTO_COLUMN_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_COLUMN_SUMS_INL
#undef STRETTO_COLUMN_SUMS_INL
#else
#define STRETTO_COLUMN_SUMS_INL
#endif

#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

HWY_INLINE int64_t rows_per_block(int64_t columns) {
  return std::clamp<int64_t>(512 / columns, 4, 32);
}

inline int64_t prefetch_distance(int64_t columns) {
  return std::max<int64_t>(rows_per_block(columns) * columns, 1024);
}

struct SumPair {
  Vec first;
  Vec second;
};

// Writes sums[2][columns]. `sum_block(first_row, last_row, column, lanes)` returns one row block's
// sums for one vector of columns. Up to 32 blocks are added in float, and those totals in double.
template <class SumBlock>
void column_sums(const Context& context, int64_t rows, int64_t columns, double* sums,
                 const SumBlock& sum_block) {
  const int64_t width = round_up(columns, 16);  // a cache line, so that workers share none
  const int64_t block = rows_per_block(columns);
  const int64_t chunks = chunk_count(context, rows, columns);
  const Scratch<float> partials(context, chunks * 2 * width);
  const Scratch<double> totals(context, chunks * 2 * width);
  std::fill_n(totals.data(), chunks * 2 * width, 0.0);

  balanced_for(context, rows, columns, [&](Range range) {
    float* partial = &partials[range.chunk * 2 * width];
    double* total = &totals[range.chunk * 2 * width];
    for (int64_t start = range.begin; start < range.end; start += 32 * block) {
      const int64_t end = std::min(range.end, start + 32 * block);
      std::fill_n(partial, 2 * width, 0.0F);
      for (int64_t row = start; row < end; row += block) {
        for_each_vector(columns, [&](int64_t c, auto lanes) {
          const SumPair pair = sum_block(row, std::min(end, row + block), c, lanes);
          store(load(partial + c) + pair.first, partial + c);
          store(load(partial + width + c) + pair.second, partial + width + c);
        });
      }
#pragma omp simd
      for (int64_t i = 0; i < 2 * width; ++i) total[i] += partial[i];
    }
  });
  for (int64_t i = 0; i < 2 * columns; ++i) {
    sums[i] = 0;
    for (int64_t chunk = 0; chunk < chunks; ++chunk)
      sums[i] += totals[(2 * chunk + i / columns) * width + i % columns];
  }
}

// Calls `visit(first_row, last_row, column, lanes)` over the same row blocks.
template <class Visit>
void for_each_row_block(const Context& context, int64_t rows, int64_t columns, const Visit& visit) {
  const int64_t block = rows_per_block(columns);
  balanced_for(context, rows, columns, [&](Range range) {
    for (int64_t row = range.begin; row < range.end; row += block) {
      for_each_vector(columns, [&](int64_t c, auto lanes) {
        visit(row, std::min(range.end, row + block), c, lanes);
      });
    }
  });
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
