#include "stretto/data/transforms.h"

#include <algorithm>
#include <cstring>

#include "base/format.h"
#include "data/normalize.h"
#include "stretto/autograd/ops.h"
#include "tensor/raw.h"

namespace stretto::data {
namespace {

Tensor images_of(const char* transform, const Batch& batch) {
  const Tensor& images = batch["inputs"];
  if (images.dim() != 4)
    fail<ShapeError>("{}: 'inputs' must be images [batch, channels, height, width]; got {}.",
                     transform, images.shape());
  return images.contiguous(MemoryFormat::channels_last);
}

// One image's bytes before and after a move.
struct ImageMove {
  const std::byte* from;
  std::byte* to;
  int64_t height;
  int64_t width;
  int64_t pixel_bytes;

  int64_t row_bytes() const { return width * pixel_bytes; }
};

template <class Move>
Transform moving_pixels(const char* name, Move move) {
  return [=](Batch& batch, std::span<RandomStream> rng) {
    const Tensor images = images_of(name, batch).to(Device::cpu());
    const Tensor moved = empty(images.shape(), images.dtype(), MemoryFormat::channels_last);
    const int64_t size = images.shape().slice(1, 4).numel();
    if (images.size(0) > std::ssize(rng))
      fail<ShapeError>(
          "{}: an earlier transform added samples, which have no random streams. Put it last.",
          name);
    for (int64_t i = 0; i < images.size(0); ++i) {
      move(ImageMove{(array_of(images) + i * size).as<std::byte>(),
                     (array_of(moved) + i * size).as<std::byte>(), images.size(2), images.size(3),
                     images.size(1) * size_of(images.dtype())},
           rng[i]);
    }
    batch.set("inputs", moved);
  };
}

// A pixel's size is a template parameter for the usual images, so that its copy is no call.
template <int64_t kPixelBytes = 0>
void mirror(const ImageMove& m) {
  const int64_t bytes = kPixelBytes > 0 ? kPixelBytes : m.pixel_bytes;
  for (int64_t row = 0; row < m.height; ++row) {
    const std::byte* from = m.from + row * m.row_bytes();
    std::byte* to = m.to + (row + 1) * m.row_bytes();
    for (const std::byte* end = from + m.row_bytes(); from < end; from += bytes)
      std::memcpy(to -= bytes, from, bytes);
  }
}

void mirror_if(bool is_chosen, const ImageMove& m) {
  if (!is_chosen) std::memcpy(m.to, m.from, m.height * m.row_bytes());
  else if (m.pixel_bytes == 1) mirror<1>(m);
  else if (m.pixel_bytes == 3) mirror<3>(m);
  else mirror(m);
}

void shift(const ImageMove& m, int64_t down, int64_t right) {
  std::memset(m.to, 0, m.height * m.row_bytes());
  const int64_t columns = m.width - std::abs(right);
  for (int64_t row = std::max<int64_t>(down, 0);
       columns > 0 && row < m.height + std::min<int64_t>(down, 0); ++row) {
    std::memcpy(
        m.to + row * m.row_bytes() + std::max<int64_t>(right, 0) * m.pixel_bytes,
        m.from + (row - down) * m.row_bytes() + std::max<int64_t>(-right, 0) * m.pixel_bytes,
        columns * m.pixel_bytes);
  }
}

// The edge itself is not repeated, as in `PadMode::reflect`.
int64_t reflected(int64_t index, int64_t size) {
  const int64_t period = std::max<int64_t>(2 * (size - 1), 1);
  const int64_t place = std::abs(index) % period;
  return std::min(place, period - place);
}

void shift_reflecting(const ImageMove& m, int64_t down, int64_t right) {
  const int64_t begin = std::clamp<int64_t>(right, 0, m.width);
  const int64_t end = std::clamp<int64_t>(m.width + right, 0, m.width);
  for (int64_t row = 0; row < m.height; ++row) {
    const std::byte* from = m.from + reflected(row - down, m.height) * m.row_bytes();
    for (int64_t column = 0; column < m.width;) {
      const int64_t run = column == begin && begin < end ? end - begin : 1;
      std::memcpy(m.to + row * m.row_bytes() + column * m.pixel_bytes,
                  from + reflected(column - right, m.width) * m.pixel_bytes, run * m.pixel_bytes);
      column += run;
    }
  }
}

Transform shifting(const char* name, int64_t pixels,
                   void (*move)(const ImageMove&, int64_t, int64_t)) {
  if (pixels < 0 || pixels > 1'000'000)
    fail<ValueError>("{}: the distance must be from 0 to a million pixels; got {}.", name, pixels);
  return moving_pixels(name, [=](const ImageMove& m, RandomStream& rng) {
    const int64_t down = rng.integer(-pixels, pixels + 1);
    move(m, down, rng.integer(-pixels, pixels + 1));
  });
}

// A value for each channel, on the images' scale. For a CPU it is laid out as a whole image, so
// that the arithmetic runs in long rows.
Tensor as_image(const char* role, const std::vector<double>& values, const Tensor& images) {
  if (values.size() != 1 && std::ssize(values) != images.size(1)) {
    fail<ShapeError>(
        "normalize: the images have {} channel(s), but the {} has {} values. Give one, or one for "
        "each channel.",
        images.size(1), role, values.size());
  }
  const Tensor channels =
      tensor(values, DType::f32).view({1, -1, 1, 1}) * (images.dtype() == DType::u8 ? 255.0 : 1.0);
  if (detail::is_gpu(images.device())) return channels.to(images.device());
  return channels.expand({1, images.size(1), images.size(2), images.size(3)})
      .contiguous(MemoryFormat::channels_last);
}

}  // namespace

Transform random_flip(double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail<ValueError>("random_flip: the probability must be from 0 to 1; got {}.", probability);
  return moving_pixels("random_flip", [probability](const ImageMove& m, RandomStream& rng) {
    mirror_if(rng.uniform() < probability, m);
  });
}

Transform alternating_flip() {
  return moving_pixels("alternating_flip", [](const ImageMove& m, const RandomStream& rng) {
    mirror_if(rng.alternating(), m);
  });
}

Transform random_shift(int64_t pixels) { return shifting("random_shift", pixels, shift); }

Transform reflected_shift(int64_t pixels) {
  return shifting("reflected_shift", pixels, shift_reflecting);
}

Transform normalize(const Normalization& normalization) {
  for (const double stddev : normalization.stddev) {
    if (!(stddev > 0))
      fail<ValueError>("normalize: each standard deviation must be positive; got {}.", stddev);
  }
  return detail::Normalize{normalization};
}

}  // namespace stretto::data

void stretto::detail::Normalize::operator()(Batch& batch, std::span<RandomStream> /*rng*/) const {
  const Tensor images = data::images_of("normalize", batch);
  const Tensor centred =
      (images - data::as_image("mean", normalization.mean, images)).to(DType::f32);
  batch.set("inputs",
            centred.div_(data::as_image("standard deviation", normalization.stddev, images)));
}
