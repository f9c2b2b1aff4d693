// CPU GEMM: out = activation(A B + bias), with A [M, K] and B [K, N], in any strides.
//
// Blocking follows Goto and van de Geijn (2008). K is cut into blocks of at most 256. A block of B,
// 256 to 512 columns wide and sized to half of L2, is packed into panels; A streams past it 96 rows
// at a time, and is read in place unless it is transposed. The micro-kernel (micro_kernel.cpp)
// keeps a tile of 6 rows by 2 or 4 vectors in registers. Bias and activation follow the last K
// block. 16-bit operands are first copied to f32.
//
// Threads split the work in one of three ways:
//   gemm_split_k     K, for a small result of a long sum (weight gradients)
//   gemm_by_rows     M, with a small B packed once
//   gemm_by_panels   N and row blocks, otherwise
//
// Partial sums add in a fixed order, so results repeat for a given thread count.
// Read reference_gemm first: it defines the result. Then read multiply_column_block.
#include "kernels/gemm.h"

#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/widened.h"
#include "kernels/cuda/cuda.h"
#include "kernels/onednn/onednn.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/micro_kernel-inl.h"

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
};

// A is read in place if its rows are contiguous. If it is transposed, each step along K would touch
// a new cache line, so the rows of each tile are packed side by side.
BlockA block_of_a(const float* a, const Matrices& layout, int64_t rows, int64_t k_size,
                  float* buffer) {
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

Prefetcher prefetcher_for(const float* block, const Matrices& layout, int64_t rows, int64_t columns,
                          int64_t tiles) {
  if (rows == 0 || columns == 0) return {};
  const int64_t steps = tiles * kPrefetchesPerTile;
  if (layout.column_stride == 1) return {block, rows, columns, layout.row_stride, steps};
  if (layout.row_stride == 1) return {block, columns, rows, layout.column_stride, steps};
  return {};
}

// Computes a region that is at most one column block wide. It packs B one K block at a time, unless
// the caller has packed all of B already.
void multiply_column_block(const Gemm& p, const Region& region, float* buffer,
                           const PackedB* packed) {
  const float* a =
      p.a.values.as<float>() + region.matrix * p.a.batch_stride + region.row * p.a.row_stride;
  const float* b =
      p.b.values.as<float>() + region.matrix * p.b.batch_stride + region.column * p.b.column_stride;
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
      pack_panels(b + k * p.b.row_stride, p.b.row_stride, p.b.column_stride, k_size, region.columns,
                  buffer + blocks.packed_a, block_b.panel_stride);
      next.b = prefetcher_for(b + (k + k_size) * p.b.row_stride, p.b, next_k_size, region.columns,
                              tile_count(region.rows, region.columns));
    }
    for (int64_t row = 0; row < region.rows; row += blocks.rows) {
      const int64_t rows = std::min(blocks.rows, region.rows - row);
      const int64_t next_row = (row + rows) % region.rows;
      next.a = prefetcher_for(
          a + next_row * p.a.row_stride + (next_row > 0 ? k : k + k_size) * p.a.column_stride, p.a,
          std::min(blocks.rows, region.rows - next_row), next_row > 0 ? k_size : next_k_size,
          tile_count(rows, region.columns));
      const BlockA block_a =
          block_of_a(a + row * p.a.row_stride + k * p.a.column_stride, p.a, rows, k_size, buffer);
      const BlockC block_c{out + row * p.n, p.n, p.accumulate || k > 0};
      gemm_block(block_a, block_b, block_c, rows, region.columns, k_size,
                 is_cached ? nullptr : &next);
      if (next_k_size > 0) continue;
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
  packed.pack(context, 0, p.k, p.b.values.as<float>(), p.b.row_stride, p.b.column_stride);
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
    part.a.values = p.a.values + range.begin * p.a.column_stride;
    part.b.values = p.b.values + range.begin * p.b.row_stride;
    part.out = {&sums[range.chunk * sum_size], DType::f32};
    part.accumulate = false;
    multiply_region(part, {0, 0, p.m, 0, p.n}, &buffers[range.worker * buffer_size]);
  };
  balanced_for(context, p.k, work, sum_k_range, max_chunks_per_worker);
  parallel_for(context, size, chunks, [&](Range range) {
    sum_parts(&sums[range.begin], chunks, sum_size, range.end - range.begin,
              p.out.as<float>() + range.begin, p.accumulate);
  });
}

void gemm(const Context& context, const Gemm& p) {
  if (p.batch > 1 || context.threads == 1) return gemm_by_panels(context, p);
  const bool is_plain = !p.bias && p.activation == Activation::none;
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

}  // namespace

void gemm(const Context& context, const Gemm& problem) {
  Gemm p = problem;
  if (p.batch * p.m * p.n == 0) return;
  if (context.is_gpu()) return cuda::gemm(context, p);
  if (p.out.dtype == DType::f64) return reference_gemm<double>(context, p);

  const Widened a(context, p.a.values, extent(p.a, p.batch, p.m, p.k));
  const Widened b(context, p.b.values, extent(p.b, p.batch, p.k, p.n));
  const Widened bias(context, p.bias, p.n);
  const Widened out(context, p.out, p.batch * p.m * p.n, p.accumulate);
  const Widened activated(context, p.activated, p.batch * p.m * p.n, false);
  p.a.values = a.array();
  p.b.values = b.array();
  p.bias = bias.array();
  p.out = out.array();
  p.activated = activated.array();
  if (!context.uses_simd(DType::f32) || p.k == 0) {
    reference_gemm<float>(context, p);
  } else if (context.backend != Backend::onednn || !onednn::gemm(context, p)) {
    STRETTO_SIMD(context, gemm)(context, p);
  }
  out.write_back();
  activated.write_back();
}

}  // namespace stretto::kernels
#endif
