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
//   and
//                    transforms only their filters. The inputs are transformed once, beforehand.
//
// The input gradient is the same convolution applied to dy, with the filters rotated by 180
// degrees. The weight gradient is computed as that of this second convolution, with x as the
// gradient of its output. So one transform of dy serves both.
//
// Read winograd_transforms-inl.h first, then run_by_tiles and convolve_block.
#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_winograd.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/micro_kernel-inl.h"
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

  // Transformed filters are packed for the micro-kernel: each plane is
  // [panel][inputs][kPanelWidth].
  Planes planes(float* memory) const { return {memory, inputs, round_up(columns, kPanelWidth)}; }
  int64_t panel_stride() const { return inputs * kPanelWidth; }
  Filters slice(int64_t first_column, int64_t count) const {
    return {data + first_column * column_stride,
            inputs,
            count,
            input_stride,
            tap_stride,
            column_stride};
  }
};

void transform_filters(const Context& context, const Filters& f, const Planes& to) {
  constexpr int64_t kRows = 16;
  const int64_t row_blocks = divide_up(f.inputs, kRows);
  parallel_for(context, divide_up(f.columns, kPanelWidth) * row_blocks,
               kPoints * kRows * kPanelWidth, [&](Range tasks) {
                 std::array<std::array<float, kRows * kPanelWidth>, 9> taps;
                 for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                   const int64_t panel = task / row_blocks;
                   const int64_t k = task % row_blocks * kRows;
                   const int64_t rows = std::min(kRows, f.inputs - k);
                   const int64_t width = std::min(kPanelWidth, f.columns - panel * kPanelWidth);
                   const float* from =
                       f.data + k * f.input_stride + panel * kPanelWidth * f.column_stride;
                   for (int tap = 0; tap < 9; ++tap)
                     pack_panels(from + tap * f.tap_stride, f.input_stride, f.column_stride, rows,
                                 width, taps[tap].data(), 0);
                   const int64_t start = panel * f.panel_stride() + k * kPanelWidth;
                   for (int64_t i = 0; i < rows * kPanelWidth; i += kLanes) {
                     if (i % kPanelWidth >= width) continue;
                     transform_square<FilterTransform>(
                         [&](int row, int column) { return load(&taps[row * 3 + column][i]); },
                         [&](int row, int column, Vec value) {
                           store(value, to.at(row, column) + start + i);
                         });
                   }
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
};

// A block has few enough tiles to stay in L2, but enough to amortise reading the filters.
int64_t tiles_in_block(int64_t in_channels, int64_t out_channels) {
  constexpr int64_t kMany = 48;
  const int64_t point_bytes = caches().l2 / kPoints;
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
  Planes out;  // room for the GEMMs' results
};

void convolve_block(const Pass& p, const Block& b, const Planes& filters) {
  for (int64_t point = 0; point < kPoints; ++point) {
    gemm_block({b.in.plane(point), b.in.row_stride, 1},
               {filters.plane(point), kPanelWidth, p.filters.panel_stride()},
               {b.out.plane(point), b.out.row_stride}, b.count, round_up(p.out.channels, kLanes),
               p.in.channels);
  }
  write_tiles(b.out, p.bias, p.out.tile(b.first), b.count, p.out, p.accumulate_out);
}

void sum_filter_gradient(const Pass& p, const Block& b, const Planes& sums, bool accumulate) {
  transform_tiles<OutputAdjoint>(p.dout, p.out.tile(b.first), b.count, b.out);
  for (int64_t point = 0; point < kPoints; ++point) {
    gemm_block({b.in.plane(point), 1, b.in.row_stride}, {b.out.plane(point), b.out.row_stride},
               {sums.plane(point), sums.row_stride, accumulate}, p.in.channels,
               round_up(p.out.channels, kLanes), b.count);
  }
}

// All the filters are transformed first, and the threads divide the tiles.
void run_by_tiles(const Context& context, const Pass& p) {
  const int64_t inputs = p.in.channels;
  const int64_t columns = round_up(p.out.channels, kLanes);
  const int64_t block = tiles_in_block(inputs, columns);
  const int64_t work = kPoints * inputs * columns / kLanes;
  const int64_t workers = worker_count(context, tiles_of(p), work);

  const Scratch<float> filter_memory(context, p.out.data ? p.filters.planes(nullptr).size() : 0);
  const Planes filters = p.filters.planes(filter_memory.data());
  if (p.out.data) transform_filters(context, p.filters, filters);

  const int64_t sum_size = Planes(nullptr, inputs, columns).size();
  const int64_t in_size = Planes(nullptr, block, inputs).size();
  const int64_t block_size = in_size + Planes(nullptr, block, columns).size();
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
                    {memory + in_size, block, columns}};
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
    Planes own = in;
    own.data += range.begin * in.row_stride;
    transform_tiles<InputTransform>(p.in, p.out.tile(range.begin), range.end - range.begin, own);
  });

  const int64_t slices = divide_up(p.out.channels, kColumns);
  const int64_t work = kPoints * tiles * inputs;
  const int64_t filter_size = Planes(nullptr, inputs, kColumns).size();
  const int64_t buffer_size = filter_size + Planes(nullptr, tiles, kColumns).size();
  const Scratch<float> buffers(context, worker_count(context, slices, work) * buffer_size);
  Context one_thread = context;
  one_thread.threads = 1;
  balanced_for(context, slices, work, [&](Range range) {
    const Planes filters(&buffers[range.worker * buffer_size], inputs, kColumns);
    const Block all{0, tiles, in, {filters.data + filter_size, tiles, kColumns}};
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
      sum_filter_gradient(part, all, filters, false);
      write_filter_gradient(one_thread, filters, 1, p.dfilters.slice(first, count),
                            p.accumulate_dfilters);
    }
  });
}

void run(const Context& context, const Pass& p) {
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
