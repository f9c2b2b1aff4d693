// The product of blocks that fit in cache. GEMM and every convolution are loops around it.
#if defined(STRETTO_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_PRODUCT_INL
#undef STRETTO_PRODUCT_INL
#else
#define STRETTO_PRODUCT_INL
#endif

#include "kernels/cpu/lookahead.h"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// The tile of results that stays in registers: 12 of 16 registers, or 24 of 32.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;

// How often a tile asks for memory ahead. A core tracks only about a dozen misses, so it would
// stall if a wide tile asked for everything at once.
inline constexpr int64_t kStepsInTile = kPanelWidth > kLine ? kTileRows : 1;

// Read one number at a time, so any strides will do.
struct Left {
  const float* data;
  int64_t row_stride;
  int64_t depth_stride;
  int64_t tile_stride = kTileRows * row_stride;
};

// Read in vectors, so each row must be readable up to a whole number of them. The default is a
// row-major matrix; `pack_panels` makes one whose panels of kPanelWidth columns are contiguous.
struct Right {
  const float* data;
  int64_t depth_stride;
  int64_t panel_stride = kPanelWidth;
};

struct Result {
  float* data;
  int64_t row_stride;
  bool accumulate = false;
};

// result = left (rows x depth) times right (depth x columns). Give `next` when the matrices come
// from beyond the cache: it steps kStepsInTile times a tile, and the result is asked for early too.
void multiply(const Left& left, const Right& right, const Result& result, int64_t rows,
              int64_t columns, int64_t depth, NextBlocks* next = nullptr);

inline int64_t tile_count(int64_t rows, int64_t columns) {
  return divide_up(rows, kTileRows) * divide_up(columns, kPanelWidth);
}

// Copies a depth x columns matrix to to[panel][depth][kPanelWidth], with panels `panel_stride`
// apart.
void pack_panels(const float* from, int64_t depth_stride, int64_t column_stride, int64_t depth,
                 int64_t columns, float* to, int64_t panel_stride);

// A depth x columns matrix, packed once for all the workers.
class Panels {
 public:
  Panels(const Context& context, int64_t depth, int64_t columns)
      : panel_stride_(depth * kPanelWidth),
        panels_(context, depth * round_up(columns, kPanelWidth)),
        columns_(columns) {}

  int64_t columns() const { return columns_; }
  Right from(int64_t k, int64_t column = 0) const {
    return {&panels_[column / kPanelWidth * panel_stride_ + k * kPanelWidth], kPanelWidth,
            panel_stride_};
  }

  // Fills `depth` rows from row `k` on.
  void pack(const Context& context, int64_t k, int64_t depth, const float* from,
            int64_t depth_stride, int64_t column_stride) const {
    parallel_for(context, divide_up(columns_, kPanelWidth), depth * kPanelWidth, [&](Range panels) {
      const int64_t first = panels.begin * kPanelWidth;
      pack_panels(from + first * column_stride, depth_stride, column_stride, depth,
                  std::min(columns_, panels.end * kPanelWidth) - first,
                  &panels_[panels.begin * panel_stride_ + k * kPanelWidth], panel_stride_);
    });
  }

 private:
  int64_t panel_stride_;
  Scratch<float> panels_;
  int64_t columns_;
};

// Adds a bias (which may be null) to each row, then applies the activation: in place, or into
// `activated`, which has the same stride.
void finish_rows(float* data, int64_t row_stride, int64_t rows, int64_t columns, const float* bias,
                 Activation activation, float* activated = nullptr);

// Sums `parts` arrays that lie `part_stride` apart, in order, onto `to` or in place of it.
void sum_parts(const float* from, int64_t parts, int64_t part_stride, int64_t count, float* to,
               bool accumulate);

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
