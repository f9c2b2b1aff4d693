#include "kernels/gemm.h"

#include "kernels/cpu/caches.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/widened.h"
#include "kernels/cuda/cuda.h"
#include "kernels/onednn/onednn.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockColumns = 512;
constexpr int64_t kPackedRowStride = 8;  // a tile's rows, padded to one whole copy

// A panel of b fills half the first-level cache, while a block of a streams from a fifth of the
// second.
struct Blocks {
  int64_t depth = std::clamp<int64_t>(caches().first / 2 / 4 / kPanelWidth, 128, 384);
  int64_t rows =
      std::clamp<int64_t>(caches().second / 5 / 4 / depth / kTileRows, 8, 32) * kTileRows;
  int64_t packed_left = rows / kTileRows * kPackedRowStride * depth;
};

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
  for (int64_t k = 0; k < depth; ++k, a += layout.column_stride) {
    float* to = buffer + k * kPackedRowStride;
    int64_t row = 0;
    for (; row + kPackedRowStride <= rows; row += kTileRows, to += depth * kPackedRowStride) {
      std::memcpy(to, a + row, kPackedRowStride * sizeof(float));
    }
    for (; row < rows; row += kTileRows, to += depth * kPackedRowStride)
      copy_row(a + row, to, std::min(kTileRows, rows - row));
  }
  return {buffer, 1, kPackedRowStride, depth * kPackedRowStride};
}

void multiply_region(const Gemm& p, const Region& region, float* packed_left, float* packed_right) {
  const float* a =
      p.a.values.as<float>() + region.matrix * p.a.batch_stride + region.row * p.a.row_stride;
  const float* b =
      p.b.values.as<float>() + region.matrix * p.b.batch_stride + region.column * p.b.column_stride;
  const float* bias = p.bias ? p.bias.as<float>() + region.column : nullptr;
  float* out =
      p.out.as<float>() + (region.matrix * p.rows + region.row) * p.columns + region.column;

  const Blocks blocks;
  const int64_t depth_step = divide_up(p.depth, divide_up(p.depth, blocks.depth));
  for (int64_t k = 0; k < p.depth; k += depth_step) {
    const int64_t depth = std::min(depth_step, p.depth - k);
    const Right right{packed_right, kPanelWidth, depth * kPanelWidth};
    pack_panels(b + k * p.b.row_stride, p.b.row_stride, p.b.column_stride, depth, region.columns,
                packed_right, right.panel_stride);
    for (int64_t row = 0; row < region.rows; row += blocks.rows) {
      const int64_t rows = std::min(blocks.rows, region.rows - row);
      const Left left = left_block(a + row * p.a.row_stride + k * p.a.column_stride, p.a, rows,
                                   depth, packed_left);
      const Result result{out + row * p.columns, p.columns, p.accumulate || k > 0};
      multiply(left, right, result, rows, region.columns, depth);
      if (k + depth < p.depth) continue;
      finish_rows(
          result.data, p.columns, rows, region.columns, bias, p.activation,
          p.activated ? p.activated.as<float>() + (result.data - p.out.as<float>()) : nullptr);
    }
  }
}

// Each task packs its own blocks, so no thread ever waits for another.
void gemm_by_regions(const Context& context, const Gemm& p) {
  const int64_t tiles = p.batch * divide_up(p.rows, kTileRows) * divide_up(p.columns, kPanelWidth);
  const int64_t workers = worker_count(context, tiles, kTileRows * kTileVectors * p.depth);
  int64_t row_parts = 1;
  int64_t column_parts = divide_up(p.columns, kBlockColumns);
  const auto task_count = [&] { return p.batch * row_parts * column_parts; };
  // Cut the longer side until the tasks share out evenly. Splitting rows repeats the packing of b.
  while (task_count() % workers != 0 && task_count() < 8 * workers) {
    ++(p.rows / row_parts > 2 * p.columns / column_parts ? row_parts : column_parts);
  }
  const int64_t rows = round_up(divide_up(p.rows, row_parts), kTileRows);
  const int64_t columns = round_up(divide_up(p.columns, column_parts), kPanelWidth);
  const int64_t task_work = rows * columns * p.depth / kLanes;
  const Blocks blocks;
  const int64_t buffer_size = blocks.packed_left + std::min(p.depth, blocks.depth) * columns;
  const Scratch<float> buffers(context,
                               worker_count(context, task_count(), task_work) * buffer_size);

  parallel_for(context, task_count(), task_work, [&](Share tasks) {
    float* buffer = &buffers[tasks.worker * buffer_size];
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t column = task % column_parts * columns;
      const int64_t row = task / column_parts % row_parts * rows;
      if (row >= p.rows || column >= p.columns) continue;
      const Region region{task / column_parts / row_parts, row, std::min(rows, p.rows - row),
                          column, std::min(columns, p.columns - column)};
      multiply_region(p, region, buffer, buffer + blocks.packed_left);
    }
  });
}

// A small result of a long sum, such as a weight's gradient. Regions would each read a whole
// operand, so each worker takes a stretch of the depth instead.
void gemm_by_depth(const Context& context, const Gemm& p) {
  const int64_t size = p.rows * p.columns;
  const int64_t workers = worker_count(context, p.depth, size / kLanes);
  const Blocks blocks;
  const int64_t buffer_size =
      round_up(size, 16) + blocks.packed_left + blocks.depth * round_up(p.columns, kPanelWidth);
  const Scratch<float> buffers(context, workers * buffer_size);
  parallel_for(context, p.depth, size / kLanes, [&](Share share) {
    float* sums = &buffers[share.worker * buffer_size];
    Gemm part = p;
    part.depth = share.end - share.begin;
    part.a.values = p.a.values + share.begin * p.a.column_stride;
    part.b.values = p.b.values + share.begin * p.b.row_stride;
    part.out = {sums, DType::f32};
    part.accumulate = false;
    float* packed = sums + round_up(size, 16);
    multiply_region(part, {0, 0, p.rows, 0, p.columns}, packed, packed + blocks.packed_left);
  });
  parallel_for(context, size, workers, [&](Share share) {
    sum_parts(&buffers[share.begin], workers, buffer_size, share.end - share.begin,
              p.out.as<float>() + share.begin, p.accumulate);
  });
}

void gemm(const Context& context, const Gemm& p) {
  const bool is_long_sum = p.batch == 1 && p.columns <= kBlockColumns && !p.bias &&
                           p.activation == Activation::none &&
                           p.depth >= int64_t{4} * context.threads * std::max(p.rows, p.columns);
  (is_long_sum && context.threads > 1 ? gemm_by_depth : gemm_by_regions)(context, p);
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

template <class T>
void reference_gemm(const Context& context, const Gemm& p) {
  parallel_for(context, p.batch * p.rows, p.columns * p.depth, [&](Share share) {
    for (int64_t line = share.begin; line < share.end; ++line) {
      const int64_t matrix = line / p.rows;
      const auto at = [&](const Matrices& m, int64_t row, int64_t column) -> double {
        return m.values
            .as<T>()[matrix * m.batch_stride + row * m.row_stride + column * m.column_stride];
      };
      for (int64_t column = 0; column < p.columns; ++column) {
        const int64_t i = line * p.columns + column;
        double sum = (p.accumulate ? p.out[i] : 0) + (p.bias ? p.bias[column] : 0);
        for (int64_t k = 0; k < p.depth; ++k) sum += at(p.a, line % p.rows, k) * at(p.b, k, column);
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
  if (p.batch * p.rows * p.columns == 0) return;
  if (context.is_gpu()) return cuda::gemm(context, p);
  if (p.out.dtype == DType::f64) return reference_gemm<double>(context, p);

  const Widened a(context, p.a.values, extent(p.a, p.batch, p.rows, p.depth));
  const Widened b(context, p.b.values, extent(p.b, p.batch, p.depth, p.columns));
  const Widened bias(context, p.bias, p.columns);
  const Widened out(context, p.out, p.batch * p.rows * p.columns, p.accumulate);
  const Widened activated(context, p.activated, p.batch * p.rows * p.columns, false);
  p.a.values = a.array();
  p.b.values = b.array();
  p.bias = bias.array();
  p.out = out.array();
  p.activated = activated.array();
  if (!context.uses_simd(DType::f32) || p.depth == 0) {
    reference_gemm<float>(context, p);
  } else if (context.backend != Backend::onednn || !onednn::gemm(context, p)) {
    STRETTO_SIMD(context, gemm)(context, p);
  }
  out.write_back();
  activated.write_back();
}

}  // namespace stretto::kernels
#endif
