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
#include "kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPackedRowStride = 8;  // a tile's rows, padded to one whole copy

// A line more than a packed tile takes, so that tiles don't share cache sets.
int64_t packed_tile_stride(int64_t depth) { return depth * kPackedRowStride + kLine; }

// A packed block of b takes up to half the second-level cache, and blocks of a stream past it.
struct Blocks {
  int64_t depth = 256;
  int64_t rows = 16 * kTileRows;
  int64_t columns = std::clamp<int64_t>(caches().second / 2 / 4 / depth / 64, 4, 8) * 64;
  int64_t packed_left = rows / kTileRows * packed_tile_stride(depth);

  int64_t buffer_size(const Gemm& p) const {
    return packed_left + std::min(p.k, depth) * std::min(round_up(p.n, kPanelWidth), columns);
  }
};

// The longest step up to `most` that cuts `size` evenly.
int64_t even_step(int64_t size, int64_t most) { return divide_up(size, divide_up(size, most)); }

// The part of one product that one task computes.
struct Region {
  int64_t matrix;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

// Rows that are contiguous are read where they lie. Otherwise each step in depth would touch a new
// cache line, so each tile's rows are gathered side by side.
Left left_block(const float* a, const Matrices& layout, int64_t rows, int64_t depth,
                float* buffer) {
  if (layout.column_stride == 1 || layout.row_stride != 1)
    return {a, layout.row_stride, layout.column_stride};
  const int64_t tile_stride = packed_tile_stride(depth);
  for (int64_t k = 0; k < depth; ++k, a += layout.column_stride) {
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

Lookahead look_at(const float* block, const Matrices& layout, int64_t rows, int64_t columns,
                  int64_t tiles) {
  if (rows == 0 || columns == 0) return {};
  const int64_t steps = tiles * kStepsInTile;
  if (layout.column_stride == 1) return {block, rows, columns, layout.row_stride, steps};
  if (layout.row_stride == 1) return {block, columns, rows, layout.column_stride, steps};
  return {};
}

// A region of at most a block's columns. Unless all of b is packed already, a block at a time is.
void multiply_strip(const Gemm& p, const Region& region, float* buffer, const Panels* packed) {
  const float* a =
      p.a.values.as<float>() + region.matrix * p.a.batch_stride + region.row * p.a.row_stride;
  const float* b =
      p.b.values.as<float>() + region.matrix * p.b.batch_stride + region.column * p.b.column_stride;
  const float* bias = p.bias ? p.bias.as<float>() + region.column : nullptr;
  float* out = p.out.as<float>() + (region.matrix * p.m + region.row) * p.n + region.column;

  const Blocks blocks;
  const int64_t depth_step = even_step(p.k, blocks.depth);
  // Asking ahead costs instructions, which a product that fits in the cache doesn't repay.
  const bool is_cached = 4 * (p.k * p.n + p.m * (p.k + p.n)) < caches().second && p.batch == 1;
  for (int64_t k = 0; k < p.k; k += depth_step) {
    const int64_t depth = std::min(depth_step, p.k - k);
    const int64_t next_depth = std::min(depth_step, p.k - k - depth);
    Right right{buffer + blocks.packed_left, kPanelWidth, depth * kPanelWidth};
    NextBlocks next;
    if (packed != nullptr) {
      right = packed->from(k, region.column);
    } else {
      pack_panels(b + k * p.b.row_stride, p.b.row_stride, p.b.column_stride, depth, region.columns,
                  buffer + blocks.packed_left, right.panel_stride);
      next.right = look_at(b + (k + depth) * p.b.row_stride, p.b, next_depth, region.columns,
                           tile_count(region.rows, region.columns));
    }
    for (int64_t row = 0; row < region.rows; row += blocks.rows) {
      const int64_t rows = std::min(blocks.rows, region.rows - row);
      const int64_t next_row = (row + rows) % region.rows;
      next.left = look_at(
          a + next_row * p.a.row_stride + (next_row > 0 ? k : k + depth) * p.a.column_stride, p.a,
          std::min(blocks.rows, region.rows - next_row), next_row > 0 ? depth : next_depth,
          tile_count(rows, region.columns));
      const Left left =
          left_block(a + row * p.a.row_stride + k * p.a.column_stride, p.a, rows, depth, buffer);
      const Result result{out + row * p.n, p.n, p.accumulate || k > 0};
      multiply(left, right, result, rows, region.columns, depth, is_cached ? nullptr : &next);
      if (next_depth > 0) continue;
      finish_rows(
          result.data, p.n, rows, region.columns, bias, p.activation,
          p.activated ? p.activated.as<float>() + (result.data - p.out.as<float>()) : nullptr);
    }
  }
}

void multiply_region(const Gemm& p, Region region, float* buffer, const Panels* packed = nullptr) {
  const int64_t end = region.column + region.columns;
  const int64_t step = round_up(even_step(region.columns, Blocks().columns), kPanelWidth);
  for (; region.column < end; region.column += step) {
    region.columns = std::min(step, end - region.column);
    multiply_strip(p, region, buffer, packed);
  }
}

// Any product. The result is cut into bands of rows, and the workers share out their panels. Each
// packs its own blocks, so none ever waits for another.
void gemm_by_panels(const Context& context, const Gemm& p) {
  const int64_t workers =
      worker_count(context, p.batch * tile_count(p.m, p.n), kTileRows * kTileVectors * p.k);
  const int64_t panels = divide_up(p.n, kPanelWidth);
  // Another band repeats the packing of b, but makes the shares more even, or less narrow.
  const auto needs_more = [&](int64_t bands) {
    const int64_t count = p.batch * bands * panels;
    return (count % workers != 0 && count < 8 * workers) ||
           (p.batch * bands < workers && p.m / bands > 4 * count / workers * kPanelWidth);
  };
  int64_t bands = 1;
  while (needs_more(bands) && p.m / bands > kTileRows) ++bands;
  const int64_t rows = round_up(divide_up(p.m, bands), kTileRows);
  bands = divide_up(p.m, rows);

  const int64_t count = p.batch * bands * panels;
  const int64_t work = rows * kTileVectors * p.k;
  const int64_t buffer_size = Blocks().buffer_size(p);
  const Scratch<float> buffers(context, worker_count(context, count, work) * buffer_size);
  const auto multiply_panels = [&](Range range) {
    for (int64_t first = range.begin; first < range.end; first += panels - first % panels) {
      const int64_t row = first / panels % bands * rows;
      const int64_t column = first % panels * kPanelWidth;
      multiply_region(p,
                      {first / panels / bands, row, std::min(rows, p.m - row), column,
                       std::min((range.end - first) * kPanelWidth, p.n - column)},
                      &buffers[range.worker * buffer_size]);
    }
  };
  // A piece reads all its band of a, so it must be wide enough to repay that.
  const auto chunks = std::bit_width<std::uint64_t>(count / workers * kPanelWidth / 128);
  balanced_for(context, count, work, multiply_panels, static_cast<int64_t>(chunks));
}

// Many rows and a small b, as when a layer's weights meet a batch. b is packed only once.
void gemm_by_rows(const Context& context, const Gemm& p) {
  const Panels packed(context, p.k, p.n);
  packed.pack(context, 0, p.k, p.b.values.as<float>(), p.b.row_stride, p.b.column_stride);
  const Blocks blocks;
  const int64_t tiles = divide_up(p.m, kTileRows);
  const int64_t work = kTileRows * p.k * divide_up(p.n, kLanes);
  const Scratch<float> buffers(context, worker_count(context, tiles, work) * blocks.packed_left);
  balanced_for(context, tiles, work, [&](Range range) {
    const int64_t row = range.begin * kTileRows;
    multiply_region(p, {0, row, std::min(p.m, range.end * kTileRows) - row, 0, p.n},
                    &buffers[range.worker * blocks.packed_left], &packed);
  });
}

// A small result of a long sum, such as a weight's gradient. Regions would each read a whole
// operand, so each piece is a stretch of the depth instead, with sums of its own.
void gemm_by_depth(const Context& context, const Gemm& p) {
  const int64_t size = p.m * p.n;
  const int64_t sum_size = round_up(size, kLine);
  const int64_t work = divide_up(size, kLanes);
  const int64_t max_chunks_per_worker = p.k / context.threads / (4 * std::max(p.m, p.n));
  const int64_t chunks = chunk_count(context, p.k, work, max_chunks_per_worker);
  const int64_t buffer_size = Blocks().buffer_size(p);
  const Scratch<float> sums(context, chunks * sum_size);
  const Scratch<float> buffers(context, worker_count(context, p.k, work) * buffer_size);
  const auto sum_stretch = [&](Range range) {
    Gemm part = p;
    part.k = range.end - range.begin;
    part.a.values = p.a.values + range.begin * p.a.column_stride;
    part.b.values = p.b.values + range.begin * p.b.row_stride;
    part.out = {&sums[range.chunk * sum_size], DType::f32};
    part.accumulate = false;
    multiply_region(part, {0, 0, p.m, 0, p.n}, &buffers[range.worker * buffer_size]);
  };
  balanced_for(context, p.k, work, sum_stretch, max_chunks_per_worker);
  parallel_for(context, size, chunks, [&](Range range) {
    sum_parts(&sums[range.begin], chunks, sum_size, range.end - range.begin,
              p.out.as<float>() + range.begin, p.accumulate);
  });
}

void gemm(const Context& context, const Gemm& p) {
  if (p.batch > 1 || context.threads == 1) return gemm_by_panels(context, p);
  const bool is_plain = !p.bias && p.activation == Activation::none;
  if (is_plain && p.k >= int64_t{4} * context.threads * std::max(p.m, p.n))
    return gemm_by_depth(context, p);
  constexpr int64_t kFewestRowsEach = 8 * kTileRows;  // to repay waiting until all of b is packed
  const bool has_small_b =
      p.k * p.n <= (1 << 20) && p.m >= p.n && p.m >= context.threads * kFewestRowsEach;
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

// How many elements lie between a batch's first and its last, inclusive.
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
