// CPU GEMM: out = activation(A B + bias), with A [M, K] and B [K, N], in any strides.
//
// Blocking follows Goto and van de Geijn (2008). K is cut into blocks of at most 256. A block of B,
// 256 to 512 columns wide and sized to half of L2, is packed into panels; A streams past it 96 rows
// at a time, and is read in place unless it is transposed. The micro-kernel (micro_kernel.cpp)
// keeps a tile of 6 rows by 2 or 4 vectors in registers. A low-rank term, bias and activation
// follow the last K block, while the result is in cache. A 16-bit or quantised B is converted to
// f32 as it is packed, so it is never held whole in f32. Other 16-bit operands are copied first.
//
// Threads split the work in one of three ways:
//   gemm_split_k     K, for a small result of a long sum (weight gradients)
//   gemm_by_rows     M, with a small B packed once
//   gemm_by_panels   N and row blocks, otherwise
//
// Partial sums add in a fixed order, so results repeat for a given thread count.
// Read reference_gemm first: it defines the result. Then read multiply_column_block.
#include "kernels/gemm.h"

#include <utility>

#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/widened.h"
#include "kernels/cuda/cuda.h"
#include "kernels/onednn/onednn.h"
#include "kernels/quantized.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/micro_kernel-inl.h"
#include "kernels/cpu/stored_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPackedRowStride = 8;  // a tile's 6 rows, padded so that one copy moves them

// Packed tiles of A are one cache line further apart than they need be, so that they fall in
// different cache sets.
int64_t packed_tile_stride(int64_t k_size) { return k_size * kPackedRowStride + kCacheLine; }

// The block sizes. A packed block of B takes about half of L2, and blocks of A stream past it.
struct Blocks {
  int64_t k_size = 256;
  int64_t rows = 16 * kTileRows;
  int64_t columns = std::clamp<int64_t>(caches().l2 / 2 / 4 / k_size / 64, 4, 8) * 64;
  int64_t packed_a = rows / kTileRows * packed_tile_stride(k_size);

  int64_t buffer_size(const Gemm& p) const {
    return packed_a + std::min(p.k, k_size) * std::min(round_up(p.n, kPanelWidth), columns);
  }
};

// The size of the nearly equal steps, each at most `most`, that cover `size`.
int64_t even_step(int64_t size, int64_t most) { return divide_up(size, divide_up(size, most)); }

// The rectangle of one result matrix that one task computes.
struct Region {
  int64_t matrix;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int64_t first_k = 0;  // where its sums start, under split-K
};

int64_t offset_of(const Matrices& m, int64_t matrix, int64_t row, int64_t column) {
  return matrix * m.batch_stride + row * m.row_stride + column * m.column_stride;
}

// A is read in place if its rows are contiguous. If it is transposed, each step along K would touch
// a new cache line, so the rows of each tile are packed side by side.
BlockA block_of_a(const Matrices& layout, int64_t offset, int64_t rows, int64_t k_size,
                  float* buffer) {
  const float* a = layout.values.as<float>() + offset;
  if (layout.column_stride == 1 || layout.row_stride != 1)
    return {a, layout.row_stride, layout.column_stride};
  const int64_t tile_stride = packed_tile_stride(k_size);
  for (int64_t k = 0; k < k_size; ++k, a += layout.column_stride) {
    float* to = buffer + k * kPackedRowStride;
    int64_t row = 0;
    for (; row + kPackedRowStride <= rows; row += kTileRows, to += tile_stride) {
      std::memcpy(to, a + row, kPackedRowStride * sizeof(float));
    }
    for (; row < rows; row += kTileRows, to += tile_stride)
      copy_row(a + row, to, std::min(kTileRows, rows - row));
  }
  return {buffer, 1, kPackedRowStride, tile_stride};
}

// Converts `count` contiguous values, from value `first` on. It converts whole blocks, so the first
// value lands at to[first % kValuesIn<Stored>].
template <class Stored>
HWY_INLINE void unpack_run(const Stored* values, int64_t first, int64_t count, float* to) {
  if constexpr (kValuesIn<Stored> == 1) {
    for_each_vector(count,
                    [&](int64_t i, auto lanes) { store(load(values + first + i, lanes), to + i); });
  } else {
    const Stored* const end = values + divide_up(first + count, kBlockValues);
    for (const Stored* block = values + first / kBlockValues; block < end; ++block) {
      const Vec scale = broadcast_scale(block->scale);  // a level times a scale is exact in f32
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlockValues; i += kLanes, to += kLanes)
        store(unscaled(block, i) * scale, to);
    }
  }
}

// `pack_panels` for any other format than f32. Contiguous runs, which are pieces of B's rows or of
// its columns, are converted a few at a time into a buffer that stays in L1, and packed from there.
template <class Stored>
void convert_and_pack(const Stored* values, const Matrices& b, int64_t offset, int64_t k_size,
                      int64_t columns, float* to, int64_t panel_stride) {
  constexpr int64_t kRunLength = 256;
  constexpr int64_t kStride = kRunLength + kBlockValues;
  alignas(kCacheLineBytes) float buffer[kLanes * kStride];
  const bool runs_are_rows = b.column_stride == 1;
  const auto [runs, length] =
      runs_are_rows ? std::pair(k_size, columns) : std::pair(columns, k_size);
  const int64_t run_stride = runs_are_rows ? b.row_stride : b.column_stride;
  const float* converted = buffer + offset % kValuesIn<Stored>;
  for (int64_t run = 0; run < runs; run += kLanes) {
    const int64_t count = std::min(kLanes, runs - run);
    for (int64_t start = 0; start < length; start += kRunLength) {
      const int64_t size = std::min(kRunLength, length - start);
      for (int64_t i = 0; i < count; ++i)
        unpack_run(values, offset + (run + i) * run_stride + start, size, buffer + i * kStride);
      const auto [k, column] = runs_are_rows ? std::pair(run, start) : std::pair(start, run);
      float* place =
          to + column / kPanelWidth * panel_stride + k * kPanelWidth + column % kPanelWidth;
      if (runs_are_rows) {
        pack_panels(converted, kStride, 1, count, size, place, panel_stride);
      } else {
        std::fill(buffer + count * kStride, std::end(buffer), 0.0F);  // pads to a whole vector
        pack_panels(converted, 1, kStride, size, kLanes, place, panel_stride);
      }
    }
  }
}

// Packs the [k_size][columns] block of B that starts at value `offset`.
void pack_b(const Matrices& b, int64_t offset, int64_t k_size, int64_t columns, float* to,
            int64_t panel_stride) {
  with_format(b, [&]<class Stored>(const Stored* values) {
    if constexpr (std::is_same_v<Stored, float>)
      pack_panels(values + offset, b.row_stride, b.column_stride, k_size, columns, to,
                  panel_stride);
    else convert_and_pack(values, b, offset, k_size, columns, to, panel_stride);
  });
}

Prefetcher prefetcher_for(const Matrices& m, int64_t offset, int64_t rows, int64_t columns,
                          int64_t tiles) {
  if (rows == 0 || columns == 0) return {};
  const int64_t bytes_in_block = m.quantization == Quantization::none
                                     ? kBlockValues * size_of(m.values.dtype)
                                     : block_bytes(m.quantization);
  const auto bytes = [&](int64_t values) { return values * bytes_in_block / kBlockValues; };
  const char* block = m.values.as<char>() + bytes(offset);
  const int64_t steps = tiles * kPrefetchesPerTile;
  if (m.column_stride == 1) return {block, rows, bytes(columns), bytes(m.row_stride), steps};
  if (m.row_stride == 1) return {block, columns, bytes(rows), bytes(m.column_stride), steps};
  return {};
}

// c += a b for the low-rank term, over one block of the result. Each panel of B is only a few rows,
// so it is packed on the stack.
void add_low_rank(const LowRankTerm& term, const Region& block, BlockC c) {
  alignas(kCacheLineBytes) float panel[kMaxFusedRank * kPanelWidth];
  const BlockA a{term.a.values.as<float>() + block.row * term.a.row_stride, term.a.row_stride,
                 term.a.column_stride};
  for (int64_t first = 0; first < block.columns; first += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, block.columns - first);
    pack_panels(term.b.values.as<float>() + (block.column + first) * term.b.column_stride,
                term.b.row_stride, term.b.column_stride, term.rank, columns, panel, 0);
    gemm_block(a, {panel, kPanelWidth}, {c.data + first, c.row_stride, true}, block.rows, columns,
               term.rank);
  }
}

// Computes a region that is at most one column block wide. It packs B one K block at a time, unless
// the caller has packed all of B already.
void multiply_column_block(const Gemm& p, const Region& region, float* buffer,
                           const PackedB* packed) {
  const int64_t a = offset_of(p.a, region.matrix, region.row, region.first_k);
  const int64_t b = offset_of(p.b, region.matrix, region.first_k, region.column);
  const float* bias = p.bias ? p.bias.as<float>() + region.column : nullptr;
  float* out = p.out.as<float>() + (region.matrix * p.m + region.row) * p.n + region.column;

  const Blocks blocks;
  const int64_t k_step = even_step(p.k, blocks.k_size);
  // Skip software prefetch when the operands and result fit in L2.
  const bool is_cached = 4 * (p.k * p.n + p.m * (p.k + p.n)) < caches().l2 && p.batch == 1;
  for (int64_t k = 0; k < p.k; k += k_step) {
    const int64_t k_size = std::min(k_step, p.k - k);
    const int64_t next_k_size = std::min(k_step, p.k - k - k_size);
    BlockB block_b{buffer + blocks.packed_a, kPanelWidth, k_size * kPanelWidth};
    Prefetchers next;
    if (packed != nullptr) {
      block_b = packed->from(k, region.column);
    } else {
      pack_b(p.b, b + k * p.b.row_stride, k_size, region.columns, buffer + blocks.packed_a,
             block_b.panel_stride);
      next.b = prefetcher_for(p.b, b + (k + k_size) * p.b.row_stride, next_k_size, region.columns,
                              tile_count(region.rows, region.columns));
    }
    for (int64_t row = 0; row < region.rows; row += blocks.rows) {
      const int64_t rows = std::min(blocks.rows, region.rows - row);
      const int64_t next_row = (row + rows) % region.rows;
      next.a = prefetcher_for(
          p.a, a + next_row * p.a.row_stride + (next_row > 0 ? k : k + k_size) * p.a.column_stride,
          std::min(blocks.rows, region.rows - next_row), next_row > 0 ? k_size : next_k_size,
          tile_count(rows, region.columns));
      const BlockA block_a =
          block_of_a(p.a, a + row * p.a.row_stride + k * p.a.column_stride, rows, k_size, buffer);
      const BlockC block_c{out + row * p.n, p.n, p.accumulate || k > 0};
      gemm_block(block_a, block_b, block_c, rows, region.columns, k_size,
                 is_cached ? nullptr : &next);
      if (next_k_size > 0) continue;
      if (p.low_rank.rank > 0)
        add_low_rank(p.low_rank, {0, region.row + row, rows, region.column, region.columns},
                     block_c);
      apply_epilogue(
          block_c.data, p.n, rows, region.columns, bias, p.activation,
          p.activated ? p.activated.as<float>() + (block_c.data - p.out.as<float>()) : nullptr);
    }
  }
}

void multiply_region(const Gemm& p, Region region, float* buffer, const PackedB* packed = nullptr) {
  const int64_t end = region.column + region.columns;
  const int64_t step = round_up(even_step(region.columns, Blocks().columns), kPanelWidth);
  for (; region.column < end; region.column += step) {
    region.columns = std::min(step, end - region.column);
    multiply_column_block(p, region, buffer, packed);
  }
}

// The general case. The result is cut into row blocks, and the threads divide the panels of those.
// Each thread packs its own blocks, so none ever waits for another.
void gemm_by_panels(const Context& context, const Gemm& p) {
  const int64_t workers =
      worker_count(context, p.batch * tile_count(p.m, p.n), kTileRows * kTileVectors * p.k);
  const int64_t panels = divide_up(p.n, kPanelWidth);
  // Each extra row block packs B again, so add one only if the threads' ranges would otherwise be
  // uneven, or tall and narrow.
  const auto needs_more = [&](int64_t row_blocks) {
    const int64_t count = p.batch * row_blocks * panels;
    return (count % workers != 0 && count < 8 * workers) ||
           (p.batch * row_blocks < workers && p.m / row_blocks > 4 * count / workers * kPanelWidth);
  };
  int64_t row_blocks = 1;
  while (needs_more(row_blocks) && p.m / row_blocks > kTileRows) ++row_blocks;
  const int64_t rows = round_up(divide_up(p.m, row_blocks), kTileRows);
  row_blocks = divide_up(p.m, rows);

  const int64_t count = p.batch * row_blocks * panels;
  const int64_t work = rows * kTileVectors * p.k;
  const int64_t buffer_size = Blocks().buffer_size(p);
  const Scratch<float> buffers(context, worker_count(context, count, work) * buffer_size);
  const auto multiply_panels = [&](Range range) {
    for (int64_t first = range.begin; first < range.end; first += panels - first % panels) {
      const int64_t row = first / panels % row_blocks * rows;
      const int64_t column = first % panels * kPanelWidth;
      multiply_region(p,
                      {first / panels / row_blocks, row, std::min(rows, p.m - row), column,
                       std::min((range.end - first) * kPanelWidth, p.n - column)},
                      &buffers[range.worker * buffer_size]);
    }
  };
  // Each chunk reads its whole row block of A, so it must be wide enough to amortise that.
  const auto chunks = std::bit_width<std::uint64_t>(count / workers * kPanelWidth / 128);
  balanced_for(context, count, work, multiply_panels, static_cast<int64_t>(chunks));
}

// For many rows and a small B, as when a layer's weights multiply a batch. B is packed only once,
// and the threads divide the rows.
void gemm_by_rows(const Context& context, const Gemm& p) {
  const PackedB packed(context, p.k, p.n);
  parallel_for(context, divide_up(p.n, kPanelWidth), p.k * kPanelWidth, [&](Range panels) {
    const int64_t first = panels.begin * kPanelWidth;
    pack_b(p.b, first * p.b.column_stride, p.k, std::min(p.n, panels.end * kPanelWidth) - first,
           packed.panel(panels.begin), packed.panel_stride());
  });
  const Blocks blocks;
  const int64_t tiles = divide_up(p.m, kTileRows);
  const int64_t work = kTileRows * p.k * divide_up(p.n, kLanes);
  const Scratch<float> buffers(context, worker_count(context, tiles, work) * blocks.packed_a);
  balanced_for(context, tiles, work, [&](Range range) {
    const int64_t row = range.begin * kTileRows;
    multiply_region(p, {0, row, std::min(p.m, range.end * kTileRows) - row, 0, p.n},
                    &buffers[range.worker * blocks.packed_a], &packed);
  });
}

// Split-K, for a small result of a long sum, such as a weight gradient. If the threads divided the
// result, each would read a whole operand. So each chunk takes a range of K and keeps its own
// partial sums, which are added up at the end.
void gemm_split_k(const Context& context, const Gemm& p) {
  const int64_t size = p.m * p.n;
  const int64_t sum_size = round_up(size, kCacheLine);
  const int64_t work = divide_up(size, kLanes);
  const int64_t max_chunks_per_worker = p.k / context.threads / (4 * std::max(p.m, p.n));
  const int64_t chunks = chunk_count(context, p.k, work, max_chunks_per_worker);
  const int64_t buffer_size = Blocks().buffer_size(p);
  const Scratch<float> sums(context, chunks * sum_size);
  const Scratch<float> buffers(context, worker_count(context, p.k, work) * buffer_size);
  const auto sum_k_range = [&](Range range) {
    Gemm part = p;
    part.k = range.end - range.begin;
    part.out = {&sums[range.chunk * sum_size], DType::f32};
    part.accumulate = false;
    multiply_region(part, {0, 0, p.m, 0, p.n, range.begin}, &buffers[range.worker * buffer_size]);
  };
  balanced_for(context, p.k, work, sum_k_range, max_chunks_per_worker);
  parallel_for(context, size, chunks, [&](Range range) {
    sum_parts(&sums[range.begin], chunks, sum_size, range.end - range.begin,
              p.out.as<float>() + range.begin, p.accumulate);
  });
}

void gemm(const Context& context, const Gemm& p) {
  if (p.batch > 1 || context.threads == 1) return gemm_by_panels(context, p);
  const bool is_plain = !p.bias && p.activation == Activation::none && p.low_rank.rank == 0;
  if (is_plain && p.k >= int64_t{4} * context.threads * std::max(p.m, p.n))
    return gemm_split_k(context, p);
  constexpr int64_t kMinRowsPerThread = 8 * kTileRows;  // amortises the wait while B is packed
  const bool has_small_b =
      p.k * p.n <= (1 << 20) && p.m >= p.n && p.m >= context.threads * kMinRowsPerThread;
  (has_small_b ? gemm_by_rows : gemm_by_panels)(context, p);
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

template <class T>
void reference_gemm(const Context& context, const Gemm& p) {
  parallel_for(context, p.batch * p.m, p.n * p.k, [&](Range range) {
    for (int64_t line = range.begin; line < range.end; ++line) {
      const int64_t matrix = line / p.m;
      const auto at = [&](const Matrices& m, int64_t row, int64_t column) -> double {
        return m.values
            .as<T>()[matrix * m.batch_stride + row * m.row_stride + column * m.column_stride];
      };
      for (int64_t column = 0; column < p.n; ++column) {
        const int64_t i = line * p.n + column;
        double sum = (p.accumulate ? p.out[i] : 0) + (p.bias ? p.bias[column] : 0);
        for (int64_t k = 0; k < p.k; ++k) sum += at(p.a, line % p.m, k) * at(p.b, k, column);
        p.out.set(i, sum);
        (p.activated ? p.activated : p.out).set(i, reference::activate(p.activation, sum));
      }
    }
  });
}

// The number of elements from a batch's first to its last, inclusive.
int64_t extent(const Matrices& m, int64_t batch, int64_t rows, int64_t columns) {
  if (rows * columns == 0) return 0;
  return (batch - 1) * m.batch_stride + (rows - 1) * m.row_stride +
         (columns - 1) * m.column_stride + 1;
}

// For the kernels that can't convert B as they pack it: calls `multiply` with all of B in f32.
template <class Multiply>
void with_f32_b(const Context& context, Gemm p, Multiply multiply) {
  const int64_t count = p.b.values.dtype == DType::f32 ? 0 : extent(p.b, p.batch, p.k, p.n);
  const Scratch<float> copy(context, count);
  if (p.b.quantization != Quantization::none)
    dequantize_rows(context, p.b.quantization, p.b.values.data, count, copy.data());
  else if (count > 0) cast(context, p.b.values, {copy.data(), DType::f32}, count);
  if (p.b.values.dtype != DType::f32) p.b.values = {copy.data(), DType::f32};
  p.b.quantization = Quantization::none;
  multiply(context, p);
}

void fastest_gemm(const Context& context, const Gemm& p) {
  if (context.backend != Backend::onednn || !onednn::gemm(context, p))
    STRETTO_SIMD(context, gemm)(context, p);
}

bool fuses_low_rank(const Context& context, const Gemm& p) {
  return !context.is_gpu() && context.backend != Backend::onednn && p.out.dtype == DType::f32 &&
         context.uses_simd(DType::f32) && p.k > 0 && p.low_rank.rank <= kMaxFusedRank;
}

}  // namespace

void multiply_terms_apart(const Context& context, Gemm p,
                          void (*multiply)(const Context&, const Gemm&)) {
  const LowRankTerm term = std::exchange(p.low_rank, {});
  multiply(context, {1, p.m, p.n, term.rank, term.a, term.b, p.out, std::exchange(p.bias, {}),
                     Activation::none, p.accumulate});
  p.accumulate = true;
  multiply(context, p);
}

void gemm(const Context& context, const Gemm& problem) {
  Gemm p = problem;
  if (p.batch * p.m * p.n == 0) return;
  if (p.low_rank.rank > 0 && !fuses_low_rank(context, p))
    return multiply_terms_apart(context, p, gemm);
  const bool has_one_type = p.b.values.dtype == p.out.dtype;
  if (context.is_gpu())
    return has_one_type ? cuda::gemm(context, p) : with_f32_b(context, p, cuda::gemm);
  if (p.out.dtype == DType::f64) return reference_gemm<double>(context, p);

  const Widened a(context, p.a.values, extent(p.a, p.batch, p.m, p.k));
  const Widened bias(context, p.bias, p.n);
  const Widened out(context, p.out, p.batch * p.m * p.n, p.accumulate);
  const Widened activated(context, p.activated, p.batch * p.m * p.n, false);
  p.a.values = a.array();
  p.bias = bias.array();
  p.out = out.array();
  p.activated = activated.array();
  const bool b_has_runs = p.b.row_stride == 1 || p.b.column_stride == 1;
  if (!context.uses_simd(DType::f32) || p.k == 0) with_f32_b(context, p, reference_gemm<float>);
  else if ((context.backend == Backend::onednn && has_one_type) || !b_has_runs)
    with_f32_b(context, p, fastest_gemm);
  else STRETTO_SIMD(context, gemm)(context, p);
  out.write_back();
  activated.write_back();
}

}  // namespace stretto::kernels
#endif
