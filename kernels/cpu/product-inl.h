// The product of blocks that fit in cache. GEMM and every convolution are loops around it.
#if defined(STRETTO_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_PRODUCT_INL
#undef STRETTO_PRODUCT_INL
#else
#define STRETTO_PRODUCT_INL
#endif

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// The tile of results that stays in registers: 12 of 16 registers, or 24 of 32.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;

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

// result = left (rows x depth) times right (depth x columns).
void multiply(const Left& left, const Right& right, const Result& result, int64_t rows,
              int64_t columns, int64_t depth);

// Copies a depth x columns matrix to to[panel][depth][kPanelWidth], with panels `panel_stride`
// apart.
void pack_panels(const float* from, int64_t depth_stride, int64_t column_stride, int64_t depth,
                 int64_t columns, float* to, int64_t panel_stride);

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
