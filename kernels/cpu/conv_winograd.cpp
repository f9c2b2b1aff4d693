// 3x3 convolution by Winograd's F(4x4, 3x3). Each thread takes a block of tiles through the input
// transform, 36 small matrix products and the output transform while the block stays in cache.
//
// The input's gradient is the same convolution applied to dy, with the filters turned round. The
// weight gradient is taken as that of this second convolution, with x as its output's gradient.
// So one transform of dy serves both.
#include "kernels/cpu/conv_methods.h"
#include "kernels/cpu/targets.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/conv_winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/product-inl.h"
#include "kernels/cpu/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::winograd {
namespace {

constexpr int64_t kTileSide = 4;
constexpr int64_t kPoints = 36;

// A batch of images, and how far before a tile its square begins.
struct Images {
  float* data;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top = 0;
  int64_t left = 0;
};

Images images(Source data, int64_t height, int64_t width, int64_t channels) {
  return {const_cast<float*>(data.as<float>()), height, width, channels};
}

// One tile's square of pixels, some of which may lie outside the image.
template <int kSide>
class Square {
 public:
  Square(const Images& images, const PixelCursor& tile)
      : data_(images.data),
        pixel_stride_(images.channels),
        row_stride_(images.width * images.channels) {
    const int64_t top = tile.row * kTileSide - images.top;
    const int64_t left = tile.column * kTileSide - images.left;
    origin_ = (tile.image * images.height + top) * row_stride_ + left * pixel_stride_;
    rows_ = inside(top, images.height);
    columns_ = inside(left, images.width);
  }

  HWY_INLINE bool contains(int row, int column) const {
    return (rows_ >> row & 1U) != 0 && (columns_ >> column & 1U) != 0;
  }
  HWY_INLINE float* at(int row, int column) const {
    return data_ + (origin_ + row * row_stride_ + column * pixel_stride_);
  }

 private:
  // A bit for each of the square's positions that lies in [0, size).
  static unsigned inside(int64_t start, int64_t size) {
    const auto first = [](int64_t count) {
      return (1U << std::clamp<int64_t>(count, 0, kSide)) - 1;
    };
    return first(size - start) & ~first(-start);
  }

  float* data_;
  int64_t pixel_stride_;
  int64_t row_stride_;
  int64_t origin_;
  unsigned rows_;
  unsigned columns_;
};

// A matrix for each of the 36 points.
struct Planes {
  float* data;
  int64_t row_stride;
  int64_t plane_stride;

  // The extra cache line keeps the planes, which are walked together, in different cache sets.
  Planes(float* memory, int64_t rows, int64_t columns)
      : data(memory),
        row_stride(round_up(columns, kLanes)),
        plane_stride(round_up(rows * row_stride, 32) + 16) {}
  int64_t size() const { return kPoints * plane_stride; }
  float* plane(int64_t point) const { return data + point * plane_stride; }
  HWY_INLINE float* at(int row, int column) const { return plane(row * 6 + column); }
};

template <class Transform>
HWY_NOINLINE void transform_tiles(const Images& from, PixelCursor tile, int64_t count, Planes to) {
  for (int64_t i = 0; i < count; ++i, tile.advance(), to.data += to.row_stride) {
    const Square<Transform::kFrom> square(from, tile);
    for_each_vector(from.channels, [&](int64_t c, auto lanes) {
      transform_square<Transform>(
          [&](int row, int column) {
            return square.contains(row, column) ? load(square.at(row, column) + c, lanes) : Vec(0);
          },
          [&](int row, int column, Vec value) { store(value, to.at(row, column) + c); });
    });
  }
}

HWY_NOINLINE void write_tiles(Planes from, const float* bias, PixelCursor tile, int64_t count,
                              const Images& to) {
  for (int64_t i = 0; i < count; ++i, tile.advance(), from.data += from.row_stride) {
    const Square<kTileSide> square(to, tile);
    for_each_vector(to.channels, [&](int64_t c, auto lanes) {
      const Vec offset = bias ? load(bias + c, lanes) : Vec(0);
      transform_square<OutputTransform>(
          [&](int row, int column) { return load(from.at(row, column) + c); },
          [&](int row, int column, Vec value) {
            if (square.contains(row, column))
              store(value + offset, square.at(row, column) + c, lanes);
          });
    });
  }
}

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
};

void transform_filters(const Context& context, const Filters& f, const Planes& to) {
  constexpr int64_t kRows = 16;
  const int64_t stretches = divide_up(f.depth, kRows);
  parallel_for(context, divide_up(f.columns, kPanelWidth) * stretches,
               kPoints * kRows * kPanelWidth, [&](Share tasks) {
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

// Adds up the workers' sums and takes them back to 3x3. The filters' columns are contiguous.
void write_filter_gradient(const Context& context, Planes sums, int64_t workers, const Filters& f,
                           bool accumulate) {
  parallel_for(context, f.depth, workers * kPoints * f.columns, [&](Share share) {
    for (int64_t k = share.begin; k < share.end; ++k) {
      for_each_vector(f.columns, [&](int64_t c, auto lanes) {
        transform_square<FilterAdjoint>(
            [&](int row, int column) {
              const float* from = sums.at(row, column) + k * sums.row_stride + c;
              Vec sum = load(from);
              for (int64_t worker = 1; worker < workers; ++worker)
                sum += load(from + worker * sums.size());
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
  bool accumulate;
};

// Few enough tiles to stay in the second-level cache, but enough to repay reading the filters.
int64_t tiles_in_block(int64_t in_channels, int64_t out_channels) {
  const int64_t filter_bytes = kPoints * in_channels * out_channels * int64_t{sizeof(float)};
  return kTileRows * (filter_bytes <= (1 << 20) ? 4 : 8);
}

void run(const Context& context, const Pass& p) {
  const int64_t depth = p.in.channels;
  const int64_t columns = round_up(p.out.channels, kLanes);
  const int64_t tile_rows = divide_up(p.out.height, kTileSide);
  const int64_t tile_columns = divide_up(p.out.width, kTileSide);
  const int64_t tiles = p.batch * tile_rows * tile_columns;
  const int64_t block = tiles_in_block(depth, columns);
  const int64_t work = kPoints * depth * columns / kLanes;
  const int64_t workers = worker_count(context, tiles, work);

  const Scratch<float> filter_memory(context, p.out.data ? p.filters.planes(nullptr).size() : 0);
  const Planes filters = p.filters.planes(filter_memory.data());
  if (p.out.data) transform_filters(context, p.filters, filters);

  const int64_t sum_size = Planes(nullptr, depth, columns).size();
  const int64_t in_size = Planes(nullptr, block, depth).size();
  const int64_t block_size = in_size + Planes(nullptr, block, columns).size();
  const Scratch<float> sum_memory(context, p.dfilters.data ? workers * sum_size : 0);
  const Scratch<float> block_memory(context, workers * block_size);

  parallel_for(context, tiles, work, [&](Share share) {
    const Planes in(&block_memory[share.worker * block_size], block, depth);
    const Planes out(in.data + in_size, block, columns);
    for (int64_t first = share.begin; first < share.end; first += block) {
      const int64_t count = std::min(block, share.end - first);
      const PixelCursor tile(tile_rows, tile_columns, first);
      transform_tiles<InputTransform>(p.in, tile, count, in);
      if (p.out.data) {
        for (int64_t point = 0; point < kPoints; ++point) {
          multiply({in.plane(point), in.row_stride, 1},
                   {filters.plane(point), kPanelWidth, p.filters.panel_stride()},
                   {out.plane(point), out.row_stride}, count, columns, depth);
        }
        write_tiles(out, p.bias, tile, count, p.out);
      }
      if (p.dfilters.data) {
        const Planes sums(&sum_memory[share.worker * sum_size], depth, columns);
        transform_tiles<OutputAdjoint>(p.dout, tile, count, out);
        for (int64_t point = 0; point < kPoints; ++point) {
          multiply({in.plane(point), 1, in.row_stride}, {out.plane(point), out.row_stride},
                   {sums.plane(point), sums.row_stride, first > share.begin}, depth, columns,
                   count);
        }
      }
    }
  });
  if (p.dfilters.data)
    write_filter_gradient(context, {sum_memory.data(), depth, columns}, workers, p.dfilters,
                          p.accumulate);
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
                .accumulate = a.accumulate_dweight});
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
