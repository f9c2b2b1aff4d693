// Two sums down each column of a matrix at once: what every norm's statistics and gradients need.
#if defined(STRETTO_COLUMN_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_COLUMN_SUMS_INL
#undef STRETTO_COLUMN_SUMS_INL
#else
#define STRETTO_COLUMN_SUMS_INL
#endif

#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// Rows are walked in strips short enough to stay in cache while each vector of columns takes its
// turn, so that what belongs to a column stays in registers.
HWY_INLINE int64_t strip_rows(int64_t columns) { return std::clamp<int64_t>(512 / columns, 4, 32); }

inline int64_t strips_ahead(int64_t columns) {
  return std::max<int64_t>(strip_rows(columns) * columns, 1024);
}

struct SumPair {
  Vec first;
  Vec second;
};

// `add_strip(first_row, last_row, column, lanes)` returns a strip's sums for one vector of columns.
// They are totalled in float for a while and then in double, into sums[2][columns].
template <class AddStrip>
void column_sums(const Context& context, int64_t rows, int64_t columns, double* sums,
                 const AddStrip& add_strip) {
  const int64_t width = round_up(columns, 16);  // a cache line, so that workers share none
  const int64_t strip = strip_rows(columns);
  const int64_t chunks = chunk_count(context, rows, columns);
  const Scratch<float> partials(context, chunks * 2 * width);
  const Scratch<double> totals(context, chunks * 2 * width);
  std::fill_n(totals.data(), chunks * 2 * width, 0.0);

  balanced_for(context, rows, columns, [&](Range range) {
    float* partial = &partials[range.chunk * 2 * width];
    double* total = &totals[range.chunk * 2 * width];
    for (int64_t start = range.begin; start < range.end; start += 32 * strip) {
      const int64_t end = std::min(range.end, start + 32 * strip);
      std::fill_n(partial, 2 * width, 0.0F);
      for (int64_t row = start; row < end; row += strip) {
        for_each_vector(columns, [&](int64_t c, auto lanes) {
          const SumPair pair = add_strip(row, std::min(end, row + strip), c, lanes);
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

// Calls `visit(first_row, last_row, column, lanes)` over the same strips.
template <class Visit>
void for_each_strip(const Context& context, int64_t rows, int64_t columns, const Visit& visit) {
  const int64_t strip = strip_rows(columns);
  balanced_for(context, rows, columns, [&](Range range) {
    for (int64_t row = range.begin; row < range.end; row += strip) {
      for_each_vector(columns, [&](int64_t c, auto lanes) {
        visit(row, std::min(range.end, row + strip), c, lanes);
      });
    }
  });
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
