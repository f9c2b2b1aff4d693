// C = A B for blocks that fit in cache. GEMM, attention, and the im2col and
// Winograd convolutions are all loops around `gemm_block`. micro_kernel.cpp explains how it works.
#if defined(STRETTO_MICRO_KERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_MICRO_KERNEL_INL
#undef STRETTO_MICRO_KERNEL_INL
#else
#define STRETTO_MICRO_KERNEL_INL
#endif

#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/prefetch.h"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// The tile of C that stays in registers takes 12 of 16 vector registers, or 24 of 32.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;

// How many times a tile stops to prefetch. A core tracks only about a dozen outstanding cache
// misses, so it would stall if a wide tile issued all its prefetches at once.
inline constexpr int64_t kPrefetchesPerTile = kPanelWidth > kCacheLine ? kTileRows : 1;

// A is read one word at a time, so it may have any strides. It must be in the format of B's
// multiplier.
struct BlockA {
  const float* data;
  int64_t row_stride;
  int64_t k_stride;
  int64_t tile_stride = kTileRows * row_stride;
};

// B is read in whole vectors, so each row must be readable up to a multiple of kLanes. The default
// `panel_stride` describes a row-major matrix; `pack_b` makes each panel contiguous.
struct BlockB {
  const float* data;
  int64_t k_stride;
  int64_t panel_stride = kPanelWidth;
  Multiplier multiplier;

  // The part from row `k` and the panel of `column` on.
  BlockB from(int64_t k, int64_t column = 0) const {
    return {data + column / kPanelWidth * panel_stride + multiplier.steps(k) * k_stride, k_stride,
            panel_stride, multiplier};
  }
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

// What becomes of a block's sums: out = activation(sums + bias), or out += sums.
struct Epilogue {
  Target out;
  int64_t row_stride;
  const float* bias = nullptr;
  Activation activation = Activation::none;
  bool accumulate = false;
  Target activated;  // optional: if given, it gets the activated values and `out` the raw ones
};

// `sums` may be `out` itself, if that is f32 and doesn't accumulate.
void finish_block(const float* sums, int64_t sum_stride, int64_t rows, int64_t columns,
                  const Epilogue& epilogue);

// Sums `parts` arrays that are `part_stride` apart, in order, and stores the sum or adds it to
// `to`.
void sum_parts(const float* from, int64_t parts, int64_t part_stride, int64_t count, float* to,
               bool accumulate);

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
