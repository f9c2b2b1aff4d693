// 3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3), after Lavin and Gray, "Fast
// Algorithms for Convolutional Neural Networks" (2016).
//
// The output is cut into 4x4 tiles, each of which depends on 6x6 inputs. Inputs and filters are
// transformed to 36 points, where convolution is an element-wise multiplication: 36 of them for
// each tile, against 144 done directly. Summed over input channels, each point is then one GEMM,
// [tiles][inputs] by [inputs][outputs]. The output transform turns 36 results back into a tile.
//
// Threads split the work in one of two ways:
//   run_by_tiles     Each takes blocks of 24 or 48 tiles through all three stages while they are in
//                    L2. The filters are transformed once, beforehand.
//   run_by_filters   For a wide layer on small images. Each takes slices of the output channels,
//                    and transforms only their filters. The inputs are transformed once, first.
//
// The input gradient is the same convolution applied to dy, with the filters rotated by 180
// degrees. The weight gradient is computed as that of this second convolution, with x as the
// gradient of its output. So one transform of dy serves both.
//
// The transforms are always in f32. The output transform magnifies the products' rounding errors:
// int12 survives that and bf16 doesn't, so in either arithmetic the GEMMs multiply in int12.
//
// Read winograd_transforms-inl.h first, then run_by_tiles and convolve_block.
#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_winograd.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::winograd {
namespace {

// The filters as [inputs][9 taps][columns], with any strides. Each column is an output channel.
struct Filters {
  float* data;
  int64_t inputs;
  int64_t columns;
  int64_t input_stride;
  int64_t tap_stride;
  int64_t column_stride;

  Filters slice(int64_t first_column, int64_t count) const {
    return {data + first_column * column_stride,
            inputs,
            count,
            input_stride,
            tap_stride,
            column_stride};
  }
};

// Transformed filters, packed for the micro-kernel: each plane is [panel][step][kPanelWidth].
struct PackedFilters {
  Multiplier multiplier;
  int64_t panel_stride;
  Planes planes;

  PackedFilters(Multiplier format, float* memory, int64_t inputs, int64_t columns)
      : multiplier(format),
        panel_stride(format.steps(inputs) * kPanelWidth),
        planes(memory, format.steps(inputs), round_up(columns, kPanelWidth)) {}

  int64_t offset(int64_t k, int64_t column) const {
    return column / kPanelWidth * panel_stride + multiplier.steps(k) * kPanelWidth +
           column % kPanelWidth;
  }
  BlockB at(int64_t point) const {
    return {planes.plane(point), kPanelWidth, panel_stride, multiplier};
  }
};

constexpr int64_t kPatchRows = 16;

// Transforms up to kPatchRows inputs from `k` on, for up to a panel of columns. Each plane of `to`
// gets rows that are `row_stride` apart.
void transform_patch(const Filters& f, int64_t k, Planes to, int64_t row_stride) {
  alignas(kCacheLineBytes) std::array<std::array<float, kPatchRows * kPanelWidth>, 9> taps;
  const int64_t rows = std::min(kPatchRows, f.inputs - k);
  for (int tap = 0; tap < 9; ++tap) {
    pack_panels(f.data + k * f.input_stride + tap * f.tap_stride, f.input_stride, f.column_stride,
                rows, f.columns, taps[tap].data(), 0);
  }
  for (int64_t i = 0; i < rows; ++i, to.data += row_stride) {
    for (int64_t c = 0; c < f.columns; c += kLanes) {
      transform_square<FilterTransform>(
          [&](int row, int column) { return load(&taps[row * 3 + column][i * kPanelWidth + c]); },
          [&](int row, int column, Vec value) { store(value, to.at(row, column) + c); });
    }
  }
}

// In f32 the transform writes the panels directly. For int12 it needs a whole block of inputs
// before it can round any, so it takes just one vector of columns at a time, which fits in L2.
void transform_filters(const Context& context, const Filters& f, const PackedFilters& to) {
  const bool is_direct = to.multiplier.is_f32();
  const int64_t depth = is_direct ? kPatchRows : kScaleBlock;
  const int64_t width = is_direct ? kPanelWidth : kLanes;
  const int64_t k_blocks = divide_up(f.inputs, depth);
  const int64_t count = divide_up(f.columns, width) * k_blocks;
  const int64_t work = kPoints * std::min(depth, f.inputs) * width;
  const int64_t buffer_size = is_direct ? 0 : Planes(nullptr, depth, width).size();
  const Scratch<float> buffers(context, worker_count(context, count, work) * buffer_size);
  parallel_for(context, count, work, [&](Range tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t column = task / k_blocks * width;
      const int64_t k = task % k_blocks * depth;
      const Filters part = f.slice(column, std::min(width, f.columns - column));
      const Planes panel = to.planes.from(to.offset(k, column));
      if (is_direct) {
        transform_patch(part, k, panel, kPanelWidth);
        continue;
      }
      const int64_t k_size = std::min(depth, f.inputs - k);
      const Planes buffer(&buffers[tasks.worker * buffer_size], k_size, width);
      for (int64_t i = 0; i < k_size; i += kPatchRows)
        transform_patch(part, k + i, buffer.from(i * width), width);
      for (int64_t point = 0; point < kPoints; ++point)
        pack_b(to.multiplier, {{buffer.plane(point), DType::f32}, 1, width}, width, k_size,
               panel.plane(point));
    }
  });
}

// Adds up the chunks' partial sums and transforms them back to 3x3. The filters' columns must be
// contiguous.
void write_filter_gradient(const Context& context, Planes sums, int64_t chunks, const Filters& f,
                           bool accumulate) {
  parallel_for(context, f.inputs, chunks * kPoints * f.columns, [&](Range range) {
    for (int64_t k = range.begin; k < range.end; ++k) {
      for_each_vector(f.columns, [&](int64_t c, auto lanes) {
        transform_square<FilterAdjoint>(
            [&](int row, int column) {
              const float* from = sums.at(row, column) + k * sums.row_stride + c;
              Vec sum = load(from);
              for (int64_t chunk = 1; chunk < chunks; ++chunk)
                sum += load(from + chunk * sums.size());
              return sum;
            },
            [&](int row, int column, Vec value) {
              float* to = f.data + k * f.input_stride + (row * 3 + column) * f.tap_stride + c;
              store(accumulate ? value + load(to, lanes) : value, to, lanes);
            });
      });
    }
  });
}

// out = in * filters + bias, and dfilters = the gradient of that given `dout`.
// Either half is left out if its result is null. `out` and `dout` have the same shape.
struct Pass {
  int64_t batch;
  Images in;
  Filters filters;
  const float* bias;
  Images out;
  Images dout;
  Filters dfilters;
  bool accumulate_out;
  bool accumulate_dfilters;
  Multiplier multiplier;
};

// A block has few enough tiles to stay in L2, but enough to amortise reading the filters.
int64_t tiles_in_block(Multiplier multiplier, int64_t in_channels, int64_t out_channels) {
  constexpr int64_t kMany = 48;
  const int64_t point_bytes = caches().l2 / kPoints;
  // int12 multiplies in half the time, so filters that are far larger than L2 need twice the tiles.
  if (!multiplier.is_f32()) return in_channels * out_channels > point_bytes ? 2 * kMany : kMany;
  const bool fit = 4 * kMany * (in_channels + out_channels) <= point_bytes;
  return fit || 4 * in_channels * out_channels > 2 * point_bytes ? kMany : kMany / 2;
}

int64_t tiles_of(const Pass& p) {
  return p.batch * divide_up(p.out.height, kTileSide) * divide_up(p.out.width, kTileSide);
}

// `count` tiles from `first` on, after the input transform.
struct Block {
  int64_t first;
  int64_t count;
  Planes in;
  Planes out;     // room for the GEMMs' results
  float* packed;  // room for one point's packed operands

  static int64_t a_size(const Pass& p, int64_t tiles) {
    return std::max(packed_a_size(p.multiplier, tiles, p.in.channels),
                    packed_a_size(p.multiplier, p.in.channels, tiles));
  }
  static int64_t packed_size(const Pass& p, int64_t tiles, int64_t columns) {
    return p.multiplier.is_f32() ? 0
                                 : a_size(p, tiles) + packed_b_size(p.multiplier, columns, tiles);
  }
};

// Prefetches the first `count` floats of the next point's plane, over a GEMM of `tiles` tiles.
Prefetcher next_plane(const Planes& planes, int64_t point, int64_t count, int64_t tiles) {
  const int64_t bytes = point + 1 < kPoints ? 4 * count : 0;
  return {planes.plane(point + 1), 1, bytes, bytes, tiles * kPrefetchesPerTile};
}

// Whether a block and its filters overflow L2, so that each GEMM should prefetch for the next.
bool is_large(const Pass& p, const Block& b) {
  const int64_t values =
      p.in.channels * p.out.channels + b.count * (p.in.channels + p.out.channels);
  return 4 * kPoints * values > 2 * caches().l2;
}

void convolve_block(const Pass& p, const Block& b, const PackedFilters& filters) {
  const int64_t gemm_tiles = tile_count(b.count, p.out.channels) *
                             (p.multiplier.is_f32() ? 1 : divide_up(p.in.channels, kScaleBlock));
  const bool large = is_large(p, b);
  for (int64_t point = 0; point < kPoints; ++point) {
    Prefetchers next;
    if (large) {
      next = {next_plane(b.in, point, b.count * b.in.row_stride, gemm_tiles),
              next_plane(filters.planes, point,
                         filters.offset(0, round_up(p.out.channels, kPanelWidth)), gemm_tiles)};
    }
    const Lines tiles{{b.in.plane(point), DType::f32}, b.in.row_stride, 1};
    gemm_block(pack_a(p.multiplier, tiles, b.count, p.in.channels, b.packed), filters.at(point),
               {b.out.plane(point), b.out.row_stride}, b.count, round_up(p.out.channels, kLanes),
               p.in.channels, large ? &next : nullptr);
  }
  write_tiles(b.out, p.bias, p.out.tile(b.first), b.count, p.out, p.accumulate_out);
}

void sum_filter_gradient(const Pass& p, const Block& b, const Planes& sums, bool accumulate) {
  transform_tiles<OutputAdjoint>(p.dout, p.out.tile(b.first), b.count, b.out);
  const int64_t columns = round_up(p.out.channels, kLanes);
  float* packed_b = p.multiplier.is_f32() ? nullptr : b.packed + Block::a_size(p, b.count);
  const int64_t gemm_tiles = tile_count(p.in.channels, columns);
  const bool large = is_large(p, b);
  for (int64_t point = 0; point < kPoints; ++point) {
    Prefetchers next;
    if (large) {
      next = {next_plane(b.in, point, b.count * b.in.row_stride, gemm_tiles),
              next_plane(b.out, point, b.count * b.out.row_stride, gemm_tiles)};
    }
    const Lines channels{{b.in.plane(point), DType::f32}, 1, b.in.row_stride};
    gemm_block(
        pack_a(p.multiplier, channels, p.in.channels, b.count, b.packed),
        rows_as_b(p.multiplier, b.out.plane(point), b.out.row_stride, columns, b.count, packed_b),
        {sums.plane(point), sums.row_stride, accumulate}, p.in.channels, columns, b.count,
        large ? &next : nullptr);
  }
}

// All the filters are transformed first, and the threads divide the tiles.
void run_by_tiles(const Context& context, const Pass& p) {
  const int64_t inputs = p.in.channels;
  const int64_t columns = round_up(p.out.channels, kLanes);
  const int64_t block = tiles_in_block(p.multiplier, inputs, columns);
  const int64_t work = kPoints * inputs * columns / kLanes;
  const int64_t workers = worker_count(context, tiles_of(p), work);

  PackedFilters filters(p.multiplier, nullptr, inputs, columns);
  const Scratch<float> filter_memory(context, p.out.data ? filters.planes.size() : 0);
  filters.planes.data = filter_memory.data();
  if (p.out.data) transform_filters(context, p.filters, filters);

  const int64_t sum_size = Planes(nullptr, inputs, columns).size();
  const int64_t in_size = Planes(nullptr, block, inputs).size();
  const int64_t out_size = Planes(nullptr, block, columns).size();
  const int64_t block_size = in_size + out_size + Block::packed_size(p, block, columns);
  // Each chunk keeps its own weight gradient, so it needs enough tiles to amortise adding those up.
  const int64_t max_chunks_per_worker =
      p.dfilters.data ? tiles_of(p) / workers / (4 * std::max(block, std::min(inputs, columns)))
                      : kMaxChunksPerWorker;
  const int64_t chunks = chunk_count(context, tiles_of(p), work, max_chunks_per_worker);
  const Scratch<float> sum_memory(context, p.dfilters.data ? chunks * sum_size : 0);
  const Scratch<float> block_memory(context, workers * block_size);

  const auto run_blocks = [&](Range range) {
    float* memory = &block_memory[range.worker * block_size];
    for (int64_t first = range.begin; first < range.end; first += block) {
      const Block b{first,
                    std::min(block, range.end - first),
                    {memory, block, inputs},
                    {memory + in_size, block, columns},
                    memory + in_size + out_size};
      transform_tiles<InputTransform>(p.in, p.out.tile(first), b.count, b.in);
      if (p.out.data) convolve_block(p, b, filters);
      if (p.dfilters.data)
        sum_filter_gradient(p, b, {&sum_memory[range.chunk * sum_size], inputs, columns},
                            first > range.begin);
    }
  };
  balanced_for(context, tiles_of(p), work, run_blocks, max_chunks_per_worker);
  if (p.dfilters.data)
    write_filter_gradient(context, {sum_memory.data(), inputs, columns}, chunks, p.dfilters,
                          p.accumulate_dfilters);
}

// For a wide layer on small images. Its transformed filters would be far larger than any cache, so
// only a few panels of them exist at a time.
void run_by_filters(const Context& context, const Pass& p) {
  constexpr int64_t kColumns = std::max<int64_t>(kPanelWidth, 32);
  const int64_t inputs = p.in.channels;
  const int64_t tiles = tiles_of(p);
  const Scratch<float> in_memory(context, Planes(nullptr, tiles, inputs).size());
  const Planes in(in_memory.data(), tiles, inputs);
  parallel_for(context, tiles, kPoints * inputs, [&](Range range) {
    transform_tiles<InputTransform>(p.in, p.out.tile(range.begin), range.end - range.begin,
                                    in.from(range.begin * in.row_stride));
  });

  const int64_t slices = divide_up(p.out.channels, kColumns);
  const int64_t work = kPoints * tiles * inputs;
  const int64_t filter_size = Planes(nullptr, inputs, kColumns).size();
  const int64_t out_size = Planes(nullptr, tiles, kColumns).size();
  const int64_t buffer_size = filter_size + out_size + Block::packed_size(p, tiles, kColumns);
  const Scratch<float> buffers(context, worker_count(context, slices, work) * buffer_size);
  Context one_thread = context;
  one_thread.threads = 1;
  balanced_for(context, slices, work, [&](Range range) {
    float* memory = &buffers[range.worker * buffer_size];
    const PackedFilters filters(p.multiplier, memory, inputs, kColumns);
    const Planes sums(memory, inputs, kColumns);  // once the filters have been used
    const Block all{
        0, tiles, in, {memory + filter_size, tiles, kColumns}, memory + filter_size + out_size};
    for (int64_t first = range.begin * kColumns; first < range.end * kColumns; first += kColumns) {
      const int64_t count = std::min(kColumns, p.out.channels - first);
      Pass part = p;
      part.out.channels = count;
      if (p.out.data) {
        part.filters = p.filters.slice(first, count);
        part.bias = p.bias ? p.bias + first : nullptr;
        part.out = p.out.slice(first, count);
        transform_filters(one_thread, part.filters, filters);
        convolve_block(part, all, filters);
      }
      if (!p.dfilters.data) continue;
      part.dout = p.dout.slice(first, count);
      sum_filter_gradient(part, all, sums, false);
      write_filter_gradient(one_thread, sums, 1, p.dfilters.slice(first, count),
                            p.accumulate_dfilters);
    }
  });
}

void run(const Context& context, Pass p) {
  // With fewer channels or tiles, rounding all 36 points costs more than it saves.
  constexpr int64_t kFewestForInt12 = 48;
  if (context.arithmetic != Arithmetic::f32 &&
      std::min({tiles_of(p), p.out.channels, p.in.channels}) >= kFewestForInt12)
    p.multiplier = {Arithmetic::int12, context.dot_instructions};
  const bool is_wide = p.out.channels >= 64 && tiles_of(p) <= p.out.channels;
  (is_wide ? run_by_filters : run_by_tiles)(context, p);
}

void forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  Images x = images(a.x, s.rows.in, s.columns.in, s.in_channels);
  x.top = s.rows.padding;
  x.left = s.columns.padding;
  const Filters filters{const_cast<float*>(a.weight.as<float>()),
                        s.in_channels,
                        s.out_channels,
                        1,
                        s.in_channels,
                        s.filter_size()};
  run(context, {.batch = s.batch,
                .in = x,
                .filters = filters,
                .bias = a.bias.as<float>(),
                .out = images(a.y, s.rows.out(), s.columns.out(), s.out_channels)});
}

void backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  Images dy = images(a.dy, s.rows.out(), s.columns.out(), s.out_channels);
  dy.top = 2 - s.rows.padding;
  dy.left = 2 - s.columns.padding;
  const auto rotated = [&](Source weight) {
    float* last_tap = weight ? const_cast<float*>(weight.as<float>()) + 8 * s.in_channels : nullptr;
    return Filters{last_tap, s.out_channels, s.in_channels, s.filter_size(), -s.in_channels, 1};
  };
  run(context, {.batch = s.batch,
                .in = dy,
                .filters = rotated(a.weight),
                .out = images(a.dx, s.rows.in, s.columns.in, s.in_channels),
                .dout = images(a.x, s.rows.in, s.columns.in, s.in_channels),
                .dfilters = rotated(a.dweight),
                .accumulate_out = a.accumulate_dx,
                .accumulate_dfilters = a.accumulate_dweight});
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

ConvMethod winograd_conv(const Context& context) {
  return {STRETTO_SIMD(context, winograd::forward), STRETTO_SIMD(context, winograd::backward)};
}

}  // namespace stretto::kernels
#endif
