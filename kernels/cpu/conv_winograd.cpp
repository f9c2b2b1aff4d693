// 3x3 convolution by Winograd's F(4x4, 3x3). Usually each thread takes a block of tiles through the
// input transform, 36 small matrix products and the output transform while the block stays in
// cache.
//
// The input's gradient is the same convolution applied to dy, with the filters turned round. The
// weight gradient is taken as that of this second convolution, with x as its output's gradient.
// So one transform of dy serves both.
#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv_methods.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_winograd.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/product-inl.h"
#include "kernels/cpu/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::winograd {
namespace {

// The filters as this file sees them: taps[depth][9][columns], with any strides.
struct Filters {
  float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t tap_stride;
  int64_t column_stride;

  // In planes, a panel's rows are contiguous: [panel][depth][kPanelWidth].
  Planes planes(float* memory) const { return {memory, depth, round_up(columns, kPanelWidth)}; }
  int64_t panel_stride() const { return depth * kPanelWidth; }
  Filters slice(int64_t first_column, int64_t count) const {
    return {
        data + first_column * column_stride, depth, count, depth_stride, tap_stride, column_stride};
  }
};

void transform_filters(const Context& context, const Filters& f, const Planes& to) {
  constexpr int64_t kRows = 16;
  const int64_t stretches = divide_up(f.depth, kRows);
  parallel_for(context, divide_up(f.columns, kPanelWidth) * stretches,
               kPoints * kRows * kPanelWidth, [&](Range tasks) {
                 std::array<std::array<float, kRows * kPanelWidth>, 9> taps;
                 for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                   const int64_t panel = task / stretches;
                   const int64_t k = task % stretches * kRows;
                   const int64_t rows = std::min(kRows, f.depth - k);
                   const int64_t width = std::min(kPanelWidth, f.columns - panel * kPanelWidth);
                   const float* from =
                       f.data + k * f.depth_stride + panel * kPanelWidth * f.column_stride;
                   for (int tap = 0; tap < 9; ++tap)
                     pack_panels(from + tap * f.tap_stride, f.depth_stride, f.column_stride, rows,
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

// Adds up the pieces' sums and takes them back to 3x3. The filters' columns are contiguous.
void write_filter_gradient(const Context& context, Planes sums, int64_t chunks, const Filters& f,
                           bool accumulate) {
  parallel_for(context, f.depth, chunks * kPoints * f.columns, [&](Range range) {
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
              float* to = f.data + k * f.depth_stride + (row * 3 + column) * f.tap_stride + c;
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

// Few enough tiles to stay in the second-level cache, but enough to repay reading the filters.
int64_t tiles_in_block(int64_t in_channels, int64_t out_channels) {
  constexpr int64_t kMany = 48;
  const int64_t point_bytes = caches().second / kPoints;
  const bool fit = 4 * kMany * (in_channels + out_channels) <= point_bytes;
  return fit || 4 * in_channels * out_channels > 2 * point_bytes ? kMany : kMany / 2;
}

int64_t tiles_of(const Pass& p) {
  return p.batch * divide_up(p.out.height, kTileSide) * divide_up(p.out.width, kTileSide);
}

// So many tiles from `first` on, once they are in planes.
struct Block {
  int64_t first;
  int64_t count;
  Planes in;
  Planes out;  // room for the products
};

void convolve_block(const Pass& p, const Block& b, const Planes& filters) {
  for (int64_t point = 0; point < kPoints; ++point) {
    multiply({b.in.plane(point), b.in.row_stride, 1},
             {filters.plane(point), kPanelWidth, p.filters.panel_stride()},
             {b.out.plane(point), b.out.row_stride}, b.count, round_up(p.out.channels, kLanes),
             p.in.channels);
  }
  write_tiles(b.out, p.bias, p.out.tile(b.first), b.count, p.out, p.accumulate_out);
}

void sum_filter_gradient(const Pass& p, const Block& b, const Planes& sums, bool accumulate) {
  transform_tiles<OutputAdjoint>(p.dout, p.out.tile(b.first), b.count, b.out);
  for (int64_t point = 0; point < kPoints; ++point) {
    multiply({b.in.plane(point), 1, b.in.row_stride}, {b.out.plane(point), b.out.row_stride},
             {sums.plane(point), sums.row_stride, accumulate}, p.in.channels,
             round_up(p.out.channels, kLanes), b.count);
  }
}

// All the filters are transformed first, and the workers share out the tiles.
void run_by_tiles(const Context& context, const Pass& p) {
  const int64_t depth = p.in.channels;
  const int64_t columns = round_up(p.out.channels, kLanes);
  const int64_t block = tiles_in_block(depth, columns);
  const int64_t work = kPoints * depth * columns / kLanes;
  const int64_t workers = worker_count(context, tiles_of(p), work);

  const Scratch<float> filter_memory(context, p.out.data ? p.filters.planes(nullptr).size() : 0);
  const Planes filters = p.filters.planes(filter_memory.data());
  if (p.out.data) transform_filters(context, p.filters, filters);

  const int64_t sum_size = Planes(nullptr, depth, columns).size();
  const int64_t in_size = Planes(nullptr, block, depth).size();
  const int64_t block_size = in_size + Planes(nullptr, block, columns).size();
  // Each piece has sums of its own, so it needs enough tiles to repay adding those up.
  const int64_t max_chunks_per_worker =
      p.dfilters.data ? tiles_of(p) / workers / (4 * std::max(block, std::min(depth, columns)))
                      : kMaxChunksPerWorker;
  const int64_t chunks = chunk_count(context, tiles_of(p), work, max_chunks_per_worker);
  const Scratch<float> sum_memory(context, p.dfilters.data ? chunks * sum_size : 0);
  const Scratch<float> block_memory(context, workers * block_size);

  const auto run_blocks = [&](Range range) {
    float* memory = &block_memory[range.worker * block_size];
    for (int64_t first = range.begin; first < range.end; first += block) {
      const Block b{first,
                    std::min(block, range.end - first),
                    {memory, block, depth},
                    {memory + in_size, block, columns}};
      transform_tiles<InputTransform>(p.in, p.out.tile(first), b.count, b.in);
      if (p.out.data) convolve_block(p, b, filters);
      if (p.dfilters.data)
        sum_filter_gradient(p, b, {&sum_memory[range.chunk * sum_size], depth, columns},
                            first > range.begin);
    }
  };
  balanced_for(context, tiles_of(p), work, run_blocks, max_chunks_per_worker);
  if (p.dfilters.data)
    write_filter_gradient(context, {sum_memory.data(), depth, columns}, chunks, p.dfilters,
                          p.accumulate_dfilters);
}

// The other way round, for a wide layer on small images. Its transformed filters would be far
// larger than any cache, so only a few panels of them exist at a time.
void run_by_filters(const Context& context, const Pass& p) {
  constexpr int64_t kColumns = std::max<int64_t>(kPanelWidth, 32);
  const int64_t depth = p.in.channels;
  const int64_t tiles = tiles_of(p);
  const Scratch<float> in_memory(context, Planes(nullptr, tiles, depth).size());
  const Planes in(in_memory.data(), tiles, depth);
  parallel_for(context, tiles, kPoints * depth, [&](Range range) {
    Planes own = in;
    own.data += range.begin * in.row_stride;
    transform_tiles<InputTransform>(p.in, p.out.tile(range.begin), range.end - range.begin, own);
  });

  const int64_t slices = divide_up(p.out.channels, kColumns);
  const int64_t work = kPoints * tiles * depth;
  const int64_t filter_size = Planes(nullptr, depth, kColumns).size();
  const int64_t buffer_size = filter_size + Planes(nullptr, tiles, kColumns).size();
  const Scratch<float> buffers(context, worker_count(context, slices, work) * buffer_size);
  Context alone = context;
  alone.threads = 1;
  balanced_for(context, slices, work, [&](Range range) {
    const Planes filters(&buffers[range.worker * buffer_size], depth, kColumns);
    const Block all{0, tiles, in, {filters.data + filter_size, tiles, kColumns}};
    for (int64_t first = range.begin * kColumns; first < range.end * kColumns; first += kColumns) {
      const int64_t count = std::min(kColumns, p.out.channels - first);
      Pass part = p;
      part.out.channels = count;
      if (p.out.data) {
        part.filters = p.filters.slice(first, count);
        part.bias = p.bias ? p.bias + first : nullptr;
        part.out = p.out.slice(first, count);
        transform_filters(alone, part.filters, filters);
        convolve_block(part, all, filters);
      }
      if (!p.dfilters.data) continue;
      part.dout = p.dout.slice(first, count);
      sum_filter_gradient(part, all, filters, false);
      write_filter_gradient(alone, filters, 1, p.dfilters.slice(first, count),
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
  const auto turned_round = [&](Source weight) {
    float* last_tap = weight ? const_cast<float*>(weight.as<float>()) + 8 * s.in_channels : nullptr;
    return Filters{last_tap, s.out_channels, s.in_channels, s.filter_size(), -s.in_channels, 1};
  };
  run(context, {.batch = s.batch,
                .in = dy,
                .filters = turned_round(a.weight),
                .out = images(a.dx, s.rows.in, s.columns.in, s.in_channels),
                .dout = images(a.x, s.rows.in, s.columns.in, s.in_channels),
                .dfilters = turned_round(a.dweight),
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
