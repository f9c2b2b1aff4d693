// The GEMM micro-kernel, and the packing that feeds it, after Goto and van de Geijn, "Anatomy of
// High-Performance Matrix Multiplication" (2008).
//
// A tile of C, 6 rows by 2 vectors (4 with AVX-512 or NEON), stays in registers for the whole of K.
// Each step along K loads one row of a panel of B, broadcasts one value of A for each of the tile's
// rows, and does an FMA for each register. So 12 or 24 FMAs cost only 8 or 10 loads. A panel is a
// tile's width of B's columns; packing makes it contiguous, so those loads are sequential.
//
// gemm_block loops over the panels and, within each, over tiles of rows, so a panel stays in cache
// while A streams past it. The edges use smaller tiles. Nothing here uses threads: the callers
// divide the work.
//
// Read Tile::accumulate first, then multiply_panel and gemm_block.
#include "build_config.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/micro_kernel.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/micro_kernel-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// A tile of C. The compiler keeps it in registers only if the small loops are fully unrolled.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums_[i / kVectors][i % kVectors] = Vec(0);
  }

  // The micro-kernel: adds a b to the tile, and advances `a` and `b` by `k_size` along K.
  HWY_INLINE void accumulate(BlockA& a, BlockB& b, int64_t k_size) {
#pragma GCC unroll 2
    for (int64_t k = 0; k < k_size; ++k, a.data += a.k_stride, b.data += b.k_stride) {
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Vec factor(a.data[row * a.row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums_[row][v] = fma(factor, load(b.data + v * kLanes), sums_[row][v]);
      }
    }
  }

  HWY_INLINE void write(BlockC c) const {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, c.data += c.row_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        float* to = c.data + v * kLanes;
        store(c.accumulate ? sums_[row][v] + load(to) : sums_[row][v], to);
      }
    }
  }

 private:
  Vec sums_[kRows][kVectors];
};

template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(BlockA a, BlockB b, const BlockC& c, int64_t k_size) {
  Tile<kRows, kVectors> tile;
  tile.accumulate(a, b, k_size);
  tile.write(c);
}

// The same, but it prefetches its own tile of C and part of the next blocks of A and B on the way.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(BlockA a, BlockB b, const BlockC& c, int64_t k_size,
                              Prefetchers& next) {
  constexpr int kRowsInStep = kTileRows / kPrefetchesPerTile;
  const int64_t k_step = divide_up(k_size, kPrefetchesPerTile);
  Tile<kRows, kVectors> tile;
  for (int first = 0; k_size > 0; k_size -= k_step, first += kRowsInStep) {
#pragma GCC unroll 8
    for (int row = first; row < first + kRowsInStep; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors * kLanes; i += kCacheLine)
        __builtin_prefetch(c.data + row * c.row_stride + i, 1);
    }
    next.a.step();
    next.b.step();
    tile.accumulate(a, b, std::min(k_step, k_size));
  }
  tile.write(c);
}

// Multiplies by one panel that is a whole number of vectors wide: full tiles first, then one
// smaller tile for the remaining rows.
template <int kVectors, int kRows = kTileRows>
HWY_NOINLINE void multiply_panel(BlockA a, const BlockB& b, BlockC c, int64_t rows, int64_t k_size,
                                 Prefetchers* next) {
  const int64_t tile_stride = kRows == kTileRows ? a.tile_stride : kRows * a.row_stride;
  for (; rows >= kRows; rows -= kRows, a.data += tile_stride, c.data += kRows * c.row_stride) {
    // Smaller tiles are rare, so they get no prefetching copy of the micro-kernel.
    if (kRows == kTileRows && next != nullptr)
      multiply_tile<kRows, kVectors>(a, b, c, k_size, *next);
    else multiply_tile<kRows, kVectors>(a, b, c, k_size);
  }
  if constexpr (kRows > 1) {
    if (rows > 0)
      multiply_panel<kVectors, std::min<int>(kRows - 1, kTileRows)>(a, b, c, rows, k_size, next);
  }
}

template <int kVectors = kTileVectors>
HWY_INLINE void multiply_vectors(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows,
                                 int64_t vectors, int64_t k_size, Prefetchers* next) {
  // A narrow panel leaves registers free for more rows, and needs them to keep the FMA units busy.
  if constexpr (2 * kVectors <= kTileVectors) {
    if (vectors == kVectors && a.tile_stride == kTileRows * a.row_stride && next == nullptr)
      return multiply_panel<kVectors, 8>(a, b, c, rows, k_size, next);
  }
  if (vectors == kVectors) return multiply_panel<kVectors>(a, b, c, rows, k_size, next);
  if constexpr (kVectors > 1) multiply_vectors<kVectors - 1>(a, b, c, rows, vectors, k_size, next);
}

// A panel that ends inside a vector goes through a buffer, so that no store overruns a row.
void multiply_ragged(BlockA a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                     int64_t k_size) {
  std::array<float, kTileRows * kPanelWidth> tile{};
  for (int64_t first = 0; first < rows; first += kTileRows, a.data += a.tile_stride) {
    const int64_t count = std::min(kTileRows, rows - first);
    float* to = c.data + first * c.row_stride;
    for (int64_t row = 0; c.accumulate && row < count; ++row)
      copy_row(to + row * c.row_stride, &tile[row * kPanelWidth], columns);
    multiply_vectors(a, b, {tile.data(), kPanelWidth, c.accumulate}, count,
                     divide_up(columns, kLanes), k_size, nullptr);
    for (int64_t row = 0; row < count; ++row)
      copy_row(&tile[row * kPanelWidth], to + row * c.row_stride, columns);
  }
}

// Loads a vector from groups of four floats that are `stride` apart.
template <class Tag>
HWY_INLINE auto load_fours(Tag tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, from + hn::Lanes(half) / 4 * stride, stride),
                       load_fours(half, from, stride));
  }
}

// Transposes four values from each of a vector's worth of columns into four rows of a panel.
template <class Tag>
HWY_INLINE void transpose_fours(Tag tag, const float* from, int64_t stride, float* to) {
  const auto column = [&](int64_t i) { return load_fours(tag, from + i * stride, 4 * stride); };
  const auto low02 = hn::InterleaveLower(tag, column(0), column(2));
  const auto low13 = hn::InterleaveLower(tag, column(1), column(3));
  const auto high02 = hn::InterleaveUpper(tag, column(0), column(2));
  const auto high13 = hn::InterleaveUpper(tag, column(1), column(3));
  hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, to + kPanelWidth);
  hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, to + 2 * kPanelWidth);
  hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, to + 3 * kPanelWidth);
}

// Packs one panel of a matrix whose rows are not contiguous, which usually means a transposed one.
void pack_columns(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                  int64_t columns, float* to) {
  const int64_t whole_k = k_stride == 1 ? k_size / 4 * 4 : 0;
  int64_t whole_columns = 0;
  for (; whole_columns + kLanes <= columns; whole_columns += kLanes) {
    for (int64_t k = 0; k < whole_k; k += 4)
      transpose_fours(F32Tag(), from + whole_columns * column_stride + k, column_stride,
                      to + k * kPanelWidth + whole_columns);
  }
  for (; whole_columns + 4 <= columns; whole_columns += 4) {
    for (int64_t k = 0; k < whole_k; k += 4)
      transpose_fours(hn::Full128<float>(), from + whole_columns * column_stride + k, column_stride,
                      to + k * kPanelWidth + whole_columns);
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = column < whole_columns ? whole_k : 0; k < k_size; ++k) {
      to[k * kPanelWidth + column] = from[k * k_stride + column * column_stride];
    }
  }
}

}  // namespace

void gemm_block(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                int64_t k_size, Prefetchers* next) {
  BlockB panel = b;
  BlockC part = c;
  for (; columns > 0;
       columns -= kPanelWidth, panel.data += panel.panel_stride, part.data += kPanelWidth) {
    const int64_t width = std::min(columns, kPanelWidth);
    if (width % kLanes == 0) multiply_vectors(a, panel, part, rows, width / kLanes, k_size, next);
    else multiply_ragged(a, panel, part, rows, width, k_size);
  }
}

void pack_panels(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                 int64_t columns, float* to, int64_t panel_stride) {
  if (columns % kLanes != 0)
    std::fill_n(to + columns / kPanelWidth * panel_stride, k_size * kPanelWidth, 0.0F);
  if (column_stride != 1) {
    for (int64_t first = 0; first < columns; first += kPanelWidth, to += panel_stride) {
      pack_columns(from + first * column_stride, k_stride, column_stride, k_size,
                   std::min(kPanelWidth, columns - first), to);
    }
    return;
  }
  constexpr int64_t kRowsAtOnce = 8;  // so reads and writes both cover several cache lines
  for (int64_t start = 0; start < k_size; start += kRowsAtOnce) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      float* panel = to + first / kPanelWidth * panel_stride;
      for (int64_t k = start; k < std::min(start + kRowsAtOnce, k_size); ++k) {
        copy_row(from + k * k_stride + first, panel + k * kPanelWidth,
                 std::min(kPanelWidth, columns - first));
      }
    }
  }
}

void apply_epilogue(float* data, int64_t row_stride, int64_t rows, int64_t columns,
                    const float* bias, Activation activation, float* activated) {
  if (bias == nullptr && activation == Activation::none) return;
  for (int64_t first = 0; first < rows * row_stride; first += row_stride) {
    float* sums = data + first;
    float* to = activated != nullptr ? activated + first : sums;
    for_each_vector(columns, [&](int64_t i, auto lanes) {
      const Vec x = bias ? load(sums + i, lanes) + load(bias + i, lanes) : load(sums + i, lanes);
      if (activated != nullptr) store(x, sums + i, lanes);
      store(fused_activate(activation, x), to + i, lanes);
    });
  }
}

void sum_parts(const float* from, int64_t parts, int64_t part_stride, int64_t count, float* to,
               bool accumulate) {
  for_each_vector(count, [&](int64_t i, auto lanes) {
    Vec sum(0);
    for (int64_t part = 0; part < parts; ++part) sum += load(from + part * part_stride + i, lanes);
    store(accumulate ? sum + load(to + i, lanes) : sum, to + i, lanes);
  });
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
