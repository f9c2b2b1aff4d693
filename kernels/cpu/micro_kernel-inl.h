// C = A B for blocks that fit in cache, and the packing of B. GEMM, attention, and the im2col and
// Winograd convolutions are all loops around `gemm_block`. micro_kernel.cpp explains how it works.
#if defined(STRETTO_MICRO_KERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_MICRO_KERNEL_INL
#undef STRETTO_MICRO_KERNEL_INL
#else
#define STRETTO_MICRO_KERNEL_INL
#endif

#include "kernels/cpu/prefetch.h"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// The tile of C that stays in registers takes 12 of 16 vector registers, or 24 of 32.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;

// How many times a tile stops to prefetch. A core tracks only about a dozen outstanding cache
// misses, so it would stall if a wide tile issued all its prefetches at once.
inline constexpr int64_t kPrefetchesPerTile = kPanelWidth > kCacheLine ? kTileRows : 1;

// A is read one number at a time, so it may have any strides.
struct BlockA {
  const float* data;
  int64_t row_stride;
  int64_t k_stride;
  int64_t tile_stride = kTileRows * row_stride;
};

// B is read in whole vectors, so each row must be readable up to a multiple of kLanes. The default
// `panel_stride` describes a row-major matrix; `pack_panels` makes each panel contiguous.
struct BlockB {
  const float* data;
  int64_t k_stride;
  int64_t panel_stride = kPanelWidth;
};

struct BlockC {
  float* data;
  int64_t row_stride;
  bool accumulate = false;
};

// c = a b, or c += a b, where a is [rows][k_size] and b is [k_size][columns]. Pass `next` when the
// matrices are larger than the cache: each tile then advances those prefetchers kPrefetchesPerTile
// times, and prefetches its own part of c.
void gemm_block(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                int64_t k_size, Prefetchers* next = nullptr);

inline int64_t tile_count(int64_t rows, int64_t columns) {
  return divide_up(rows, kTileRows) * divide_up(columns, kPanelWidth);
}

// Packs a [k_size][columns] matrix into to[panel][k_size][kPanelWidth], with the panels
// `panel_stride` apart.
void pack_panels(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                 int64_t columns, float* to, int64_t panel_stride);

// A whole [k_size][columns] matrix, packed once and shared by all the threads.
class PackedB {
 public:
  PackedB(const Context& context, int64_t k_size, int64_t columns)
      : panel_stride_(k_size * kPanelWidth),
        panels_(context, k_size * round_up(columns, kPanelWidth)),
        columns_(columns) {}

  int64_t columns() const { return columns_; }
  int64_t panel_stride() const { return panel_stride_; }
  float* panel(int64_t index) const { return &panels_[index * panel_stride_]; }
  BlockB from(int64_t k, int64_t column = 0) const {
    return {&panels_[column / kPanelWidth * panel_stride_ + k * kPanelWidth], kPanelWidth,
            panel_stride_};
  }

  // Packs `k_size` rows, starting at row `k`.
  void pack(const Context& context, int64_t k, int64_t k_size, const float* from, int64_t k_stride,
            int64_t column_stride) const {
    parallel_for(
        context, divide_up(columns_, kPanelWidth), k_size * kPanelWidth, [&](Range panels) {
          const int64_t first = panels.begin * kPanelWidth;
          pack_panels(from + first * column_stride, k_stride, column_stride, k_size,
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
void apply_epilogue(float* data, int64_t row_stride, int64_t rows, int64_t columns,
                    const float* bias, Activation activation, float* activated = nullptr);

// Sums `parts` arrays that are `part_stride` apart, in order, and stores the sum or adds it to
// `to`.
void sum_parts(const float* from, int64_t parts, int64_t part_stride, int64_t count, float* to,
               bool accumulate);

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
