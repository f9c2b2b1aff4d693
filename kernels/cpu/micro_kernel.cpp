// The GEMM micro-kernel, after Goto and van de Geijn, "Anatomy of
// High-Performance Matrix Multiplication" (2008).
//
// A tile of C, 6 rows by 2 vectors (4 with AVX-512 or NEON), stays in registers for the whole of K.
// Each step along K loads one row of a panel of B, broadcasts one value of A for each of the tile's
// rows, and does an FMA for each register. So 12 or 24 FMAs cost only 8 or 10 loads. A panel is a
// tile's width of B's columns; packing makes it contiguous, so those loads are sequential.
//
// The instruction is a parameter (multiply_add-inl.h). With int12 or bf16, what is loaded is a word
// of two values, so each step does twice the work. Integer sums are exact within a block of 256
// values; they are then multiplied by their row's and their column's scales, and added up in f32.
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
#include "kernels/cpu/multiply_add-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// A tile of C. The compiler keeps it in registers only if the small loops are fully unrolled.
template <class MultiplyAdd, int kRows, int kVectors>
class Tile {
 public:
  static constexpr bool kHasScales = MultiplyAdd::kArithmetic == Arithmetic::int12;

  // Advances `a` and `b` past their scales.
  HWY_INLINE Tile(BlockA& a, BlockB& b) : a_scales_(a), b_scales_(b.data) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums_[i / kVectors][i % kVectors] = Vec(0);
    if (!kHasScales) return;
    a.data += a.k_stride;
    b.data += b.k_stride;
  }

  // The micro-kernel: adds a b to the tile, and advances `a` and `b` by `steps` along K.
  HWY_INLINE void accumulate(BlockA& a, BlockB& b, int64_t steps) {
#pragma GCC unroll 2
    for (int64_t k = 0; k < steps; ++k, a.data += a.k_stride, b.data += b.k_stride) {
      Vec row_of_b[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) row_of_b[v] = load(b.data + v * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Vec factor(a.data[row * a.row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums_[row][v] = MultiplyAdd::apply(factor, row_of_b[v], sums_[row][v]);
      }
    }
  }

  HWY_INLINE void write(const BlockC& c) const {
    if (c.accumulate) write_rows<true>(c.data, c.row_stride);
    else write_rows<false>(c.data, c.row_stride);
  }

 private:
  template <bool kAccumulates>
  HWY_INLINE void write_rows(float* to, int64_t row_stride) const {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, to += row_stride) {
      const Vec a_scale(kHasScales ? a_scales_.data[row * a_scales_.row_stride] : 1);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Vec sum = sums_[row][v];
        if constexpr (kHasScales) {
          const Vec scale = a_scale * load(b_scales_ + v * kLanes);
          sum = MultiplyAdd::to_float(sum);
          sum = kAccumulates ? fma(sum, scale, load(to + v * kLanes)) : sum * scale;
        } else if constexpr (kAccumulates) {
          sum += load(to + v * kLanes);
        }
        store(sum, to + v * kLanes);
      }
    }
  }

  Vec sums_[kRows][kVectors];
  BlockA a_scales_;
  const float* b_scales_;
};

template <class MultiplyAdd, int kRows, int kVectors>
HWY_INLINE void multiply_tile(BlockA a, BlockB b, const BlockC& c, int64_t steps) {
  Tile<MultiplyAdd, kRows, kVectors> tile(a, b);
  tile.accumulate(a, b, steps);
  tile.write(c);
}

// The same, but it prefetches its own tile of C and part of the next blocks of A and B on the way.
template <class MultiplyAdd, int kRows, int kVectors>
HWY_INLINE void multiply_tile(BlockA a, BlockB b, const BlockC& c, int64_t steps,
                              Prefetchers& next) {
  constexpr int kRowsInStop = kTileRows / kPrefetchesPerTile;
  const int64_t between_stops = divide_up(steps, kPrefetchesPerTile);
  Tile<MultiplyAdd, kRows, kVectors> tile(a, b);
  for (int first = 0; steps > 0; steps -= between_stops, first += kRowsInStop) {
#pragma GCC unroll 8
    for (int row = first; row < first + kRowsInStop; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors * kLanes; i += kCacheLine)
        __builtin_prefetch(c.data + row * c.row_stride + i, 1);
    }
    next.a.step();
    next.b.step();
    tile.accumulate(a, b, std::min(between_stops, steps));
  }
  tile.write(c);
}

// Multiplies by one panel that is a whole number of vectors wide: full tiles first, then smaller
// ones for the remaining rows.
template <class MultiplyAdd, int kVectors, int kRows = kTileRows>
HWY_NOINLINE void multiply_panel(BlockA a, const BlockB& b, BlockC c, int64_t rows, int64_t steps,
                                 Prefetchers* next) {
  const int64_t tile_stride = kRows == kTileRows ? a.tile_stride : kRows * a.row_stride;
  for (; rows >= kRows; rows -= kRows, a.data += tile_stride, c.data += kRows * c.row_stride) {
    // Smaller tiles are rare, so they get no prefetching copy of the micro-kernel.
    if (kRows == kTileRows && kVectors == kTileVectors && next != nullptr)
      multiply_tile<MultiplyAdd, kRows, kVectors>(a, b, c, steps, *next);
    else multiply_tile<MultiplyAdd, kRows, kVectors>(a, b, c, steps);
  }
  if constexpr (kRows > 1) {
    // Only f32 meets operands of a few rows, so only it has a tile of every height.
    constexpr int kFewer = kRows > kTileRows                             ? kTileRows
                           : MultiplyAdd::kArithmetic == Arithmetic::f32 ? kRows - 1
                           : kRows == kTileRows                          ? 2
                                                                         : 1;
    if (rows > 0) multiply_panel<MultiplyAdd, kVectors, kFewer>(a, b, c, rows, steps, next);
  }
}

template <class MultiplyAdd, int kVectors = kTileVectors>
HWY_INLINE void multiply_vectors(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows,
                                 int64_t vectors, int64_t steps, Prefetchers* next) {
  // A narrow panel leaves registers free for more rows, and needs them to keep the FMA units busy.
  if constexpr (2 * kVectors <= kTileVectors) {
    if (vectors == kVectors && a.tile_stride == kTileRows * a.row_stride)
      return multiply_panel<MultiplyAdd, kVectors, 8>(a, b, c, rows, steps, next);
  }
  if (vectors == kVectors) return multiply_panel<MultiplyAdd, kVectors>(a, b, c, rows, steps, next);
  if constexpr (kVectors > 1)
    multiply_vectors<MultiplyAdd, kVectors - 1>(a, b, c, rows, vectors, steps, next);
}

void multiply_vectors(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows,
                      int64_t vectors, int64_t steps, Prefetchers* next) {
  with_multiply_add(b.multiplier, [&]<class MultiplyAdd>(MultiplyAdd) {
    multiply_vectors<MultiplyAdd>(a, b, c, rows, vectors, steps, next);
  });
}

// A panel that ends inside a vector goes through a buffer, so that no store overruns a row.
void multiply_ragged(BlockA a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                     int64_t steps) {
  std::array<float, kTileRows * kPanelWidth> tile{};
  for (int64_t first = 0; first < rows; first += kTileRows, a.data += a.tile_stride) {
    const int64_t count = std::min(kTileRows, rows - first);
    float* to = c.data + first * c.row_stride;
    for (int64_t row = 0; c.accumulate && row < count; ++row)
      copy_row(to + row * c.row_stride, &tile[row * kPanelWidth], columns);
    multiply_vectors(a, b, {tile.data(), kPanelWidth, c.accumulate}, count,
                     divide_up(columns, kLanes), steps, nullptr);
    for (int64_t row = 0; row < count; ++row)
      copy_row(&tile[row * kPanelWidth], to + row * c.row_stride, columns);
  }
}

template <class T>
void finish_rows(const float* sums, int64_t sum_stride, int64_t rows, int64_t columns,
                 const Epilogue e) {
  for (int64_t row = 0; row < rows; ++row, sums += sum_stride) {
    T* out = e.out.as<T>() + row * e.row_stride;
    for_each_vector(columns, [=](int64_t i, auto lanes) {
      Vec x = load(sums + i, lanes);
      if (e.bias != nullptr) x += load(e.bias + i, lanes);
      store(e.accumulate ? x + load(out + i, lanes) : x, out + i, lanes);
    });
    if (e.activation == Activation::none) continue;
    // It activates the rounded values, as the tape will if it rebuilds them.
    T* activated = e.activated ? e.activated.as<T>() + row * e.row_stride : out;
    for_each_vector(columns, [=](int64_t i, auto lanes) {
      store(fused_activate(e.activation, load(out + i, lanes)), activated + i, lanes);
    });
  }
}

}  // namespace

void gemm_block(const BlockA& a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                int64_t k_size, Prefetchers* next) {
  if (k_size == 0 && !b.multiplier.is_f32())  // an empty sum has no scales to read
    return gemm_block(a, {b.data, b.k_stride, b.panel_stride}, c, rows, columns, 0);
  const Multiplier multiplier = b.multiplier;
  const int64_t depth = multiplier.is_f32() ? k_size : kScaleBlock;
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    const int64_t width = std::min(columns - column, kPanelWidth);
    int64_t k = 0;
    do {
      BlockA part_a = a;
      part_a.data += multiplier.steps(k) * a.k_stride;
      const BlockB part_b = b.from(k, column);
      const BlockC part_c{c.data + column, c.row_stride, c.accumulate || k > 0};
      const int64_t steps =
          multiplier.is_f32() ? k_size : divide_up(std::min(depth, k_size - k), 2);
      if (width % kLanes != 0) multiply_ragged(part_a, part_b, part_c, rows, width, steps);
      else multiply_vectors(part_a, part_b, part_c, rows, width / kLanes, steps, next);
      k += depth;
    } while (k < k_size);
  }
}

void finish_block(const float* sums, int64_t sum_stride, int64_t rows, int64_t columns,
                  const Epilogue& epilogue) {
  if (sums == epilogue.out.data && epilogue.bias == nullptr &&
      epilogue.activation == Activation::none)
    return;
  with_simd_type(epilogue.out.dtype,
                 [&]<class T>(T) { finish_rows<T>(sums, sum_stride, rows, columns, epilogue); });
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
