// Applies Winograd's transforms to images, one tile at a time, with a channel in each SIMD lane.
// transform_tiles reads images into 36 planes, one for each point, and write_tiles goes back.
#if defined(STRETTO_WINOGRAD_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_TILES_INL
#undef STRETTO_WINOGRAD_TILES_INL
#else
#define STRETTO_WINOGRAD_TILES_INL
#endif

#include "kernels/cpu/caches.h"
#include "kernels/cpu/conv_methods.h"
#include "kernels/cpu/winograd_transforms-inl.h"
#include "kernels/window.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::winograd {

inline constexpr int64_t kTileSide = 4;
inline constexpr int64_t kPoints = 36;

// A batch of channels-last images. A tile's inputs start `top` rows above it and `left` columns
// before it, which is how padding enters.
struct Images {
  Target data;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top = 0;
  int64_t left = 0;
  int64_t pixel_stride = channels;

  Images slice(int64_t first_channel, int64_t count) const {
    return {data + first_channel, height, width, count, top, left, pixel_stride};
  }
  PixelCursor tile(int64_t number) const {
    return {divide_up(height, kTileSide), divide_up(width, kTileSide), number};
  }
};

inline Images images(Source data, int64_t height, int64_t width, int64_t channels) {
  return {{const_cast<void*>(data.data), data.dtype}, height, width, channels};
}

// One tile's square of pixels, some of which may be outside the image.
template <int kSide, class T>
class Square {
 public:
  Square(const Images& images, const PixelCursor& tile)
      : data_(images.data.as<T>()),
        pixel_stride_(images.pixel_stride),
        row_stride_(images.width * images.pixel_stride) {
    const int64_t top = tile.row * kTileSide - images.top;
    const int64_t left = tile.column * kTileSide - images.left;
    origin_ = (tile.image * images.height + top) * row_stride_ + left * pixel_stride_;
    rows_ = inside(top, images.height);
    columns_ = inside(left, images.width);
  }

  HWY_INLINE bool contains(int row, int column) const {
    return (rows_ >> row & 1U) != 0 && (columns_ >> column & 1U) != 0;
  }
  HWY_INLINE T* at(int row, int column) const {
    return data_ + (origin_ + row * row_stride_ + column * pixel_stride_);
  }
  // Prefetches the rows that the tile below will need. They are too short for the hardware
  // prefetcher to follow.
  HWY_INLINE void prefetch_below(int64_t channels) const {
    if (channels != pixel_stride_) return;
    for (int row = kSide; row < kSide + kTileSide; ++row) {
      for (int64_t i = 0; i < kTileSide * channels; i += kCacheLineBytes / sizeof(T))
        __builtin_prefetch(at(row, 1) + i, 0, 2);
    }
  }

 private:
  // A bit for each of the square's positions that falls in [0, size).
  static unsigned inside(int64_t start, int64_t size) {
    const auto first = [](int64_t count) {
      return (1U << std::clamp<int64_t>(count, 0, kSide)) - 1;
    };
    return first(size - start) & ~first(-start);
  }

  T* data_;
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

  // The padding puts the planes, and long rows, in different cache sets, since they are read
  // together.
  Planes(float* memory, int64_t rows, int64_t columns)
      : data(memory),
        row_stride(round_up(columns, kLanes) + (columns % 128 == 0 ? 16 : 0)),
        plane_stride(round_up(rows * row_stride, 32) + 16) {}
  int64_t size() const { return kPoints * plane_stride; }
  Planes from(int64_t offset) const {
    Planes moved = *this;
    moved.data += offset;
    return moved;
  }
  float* plane(int64_t point) const { return data + point * plane_stride; }
  HWY_INLINE float* at(int row, int column) const { return plane(row * 6 + column); }
};

template <class Transform, class T>
HWY_NOINLINE HWY_FLATTEN void transform_tiles_of(const Images from, PixelCursor tile, int64_t count,
                                                 Planes to) {
  for (int64_t i = 0; i < count; ++i, tile.advance(), to.data += to.row_stride) {
    const Square<Transform::kFrom, T> square(from, tile);
    square.prefetch_below(from.channels);
    for_each_vector(from.channels, [&](int64_t c, auto lanes) {
      transform_square<Transform>(
          [&](int row, int column) {
            return square.contains(row, column) ? load(square.at(row, column) + c, lanes) : Vec(0);
          },
          [&](int row, int column, Vec value) { store(value, to.at(row, column) + c); });
    });
  }
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void write_tiles_of(Planes from, const float* bias, PixelCursor tile,
                                             int64_t count, const Images to, bool accumulate) {
  for (int64_t i = 0; i < count; ++i, tile.advance(), from.data += from.row_stride) {
    const Square<kTileSide, T> square(to, tile);
    square.prefetch_below(to.channels);
    for_each_vector(to.channels, [&](int64_t c, auto lanes) {
      const Vec offset = bias ? load(bias + c, lanes) : Vec(0);
      transform_square<OutputTransform>(
          [&](int row, int column) { return load(from.at(row, column) + c); },
          [&](int row, int column, Vec value) {
            if (!square.contains(row, column)) return;
            T* pixel = square.at(row, column) + c;
            store(value + (accumulate ? load(pixel, lanes) : offset), pixel, lanes);
          });
    });
  }
}

template <class Transform>
void transform_tiles(const Images& from, PixelCursor tile, int64_t count, const Planes& to) {
  with_image_type(from.data.dtype,
                  [&]<class T>(T) { transform_tiles_of<Transform, T>(from, tile, count, to); });
}

// Applies the output transform. It adds the bias, if any, or with `accumulate` what `to` holds.
inline void write_tiles(const Planes& from, const float* bias, PixelCursor tile, int64_t count,
                        const Images& to, bool accumulate) {
  with_image_type(to.data.dtype,
                  [&]<class T>(T) { write_tiles_of<T>(from, bias, tile, count, to, accumulate); });
}

}  // namespace stretto::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
