#include "data/images/image.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "stretto/data/images.h"
#include "stretto/tensor/factories.h"

namespace stretto {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

std::string bytes_of(const std::string& path) {
  if (detail::InputFile(path).size() > kMaxFileBytes)
    fail<FileError>("'{}' is over 1 GiB, which is too much for an image.", path);
  return detail::read_file(path);
}

}  // namespace

namespace detail {

Image image_of(const char* op, const Tensor& x) {
  if (x.dtype() != DType::u8 || x.dim() != 3 || (x.size(0) != 1 && x.size(0) != 3) ||
      x.numel() == 0)
    fail<ShapeError>(
        "{} takes u8 images [1 or 3, height, width], before they are normalised; got {} {}.", op,
        x.dtype(), x.shape());
  const Tensor values = x.to(Device::cpu()).permute({1, 2, 0}).contiguous();
  const auto* first = values.data<std::uint8_t>();
  return {x.size(1), x.size(2), x.size(0), {first, first + x.numel()}};
}

Tensor tensor_of(const Image& image) {
  const Tensor values = empty({image.height, image.width, image.channels}, DType::u8);
  std::copy(image.values.begin(), image.values.end(), values.data<std::uint8_t>());
  return values.permute({2, 0, 1});
}

Image decode_image(const std::string& path, const Shrinkage& shrinkage) {
  const std::string bytes = bytes_of(path);
  if (is_png(bytes)) return decode_png(path, bytes);
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg(path, bytes, shrinkage);
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) return decode_webp(path, bytes);
  fail<FileError>("'{}' is {}.", path,
                  bytes.empty() ? "empty" : "neither a JPEG nor a PNG image, nor a WebP");
}

void require_few_enough_pixels(const std::string& path, int64_t height, int64_t width) {
  if (height > data::kMaxImagePixels / std::max<int64_t>(width, 1))
    fail<FileError>(
        "'{}' is {} by {}, and the limit is {} pixels. Shrink it, or cut it into tiles.", path,
        width, height, data::kMaxImagePixels);
}

int exif_orientation(std::string_view tiff) {
  constexpr int64_t kOrientationTag = 0x112;
  constexpr int64_t kEntryBytes = 12;
  const auto number = [&](int64_t at, int64_t bytes) {
    int64_t value = 0;
    for (int64_t i = 0; i < bytes && at + bytes <= std::ssize(tiff); ++i)
      value =
          value * 256 + static_cast<unsigned char>(tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)]);
    return value;
  };
  const int64_t directory = number(4, 4);
  for (int64_t i = 0; i < number(directory, 2); ++i) {
    const int64_t entry = directory + 2 + i * kEntryBytes;
    const int64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image result = image;
  if (swaps_sides(orientation)) std::swap(result.height, result.width);
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < image.width; ++column) {
      int64_t y = mirrors_rows ? image.height - 1 - row : row;
      int64_t x = mirrors_columns ? image.width - 1 - column : column;
      if (swaps_sides(orientation)) std::swap(x, y);
      std::copy_n(&image.values[(row * image.width + column) * image.channels], image.channels,
                  &result.values[(y * result.width + x) * image.channels]);
    }
  }
  return result;
}

}  // namespace detail

Tensor data::read_image(const std::string& path) {
  return detail::tensor_of(detail::decode_image(path));
}

Tensor data::read_mask(const std::string& path) {
  const std::string bytes = bytes_of(path);
  if (!is_png(bytes))
    fail<FileError>(
        "the mask '{}' is not a PNG. Save masks as grey or palette PNGs, which keep each class "
        "exact.",
        path);
  return detail::decode_png_mask(path, bytes);
}

void data::write_png(const std::string& path, const Tensor& image) {
  detail::write_file(path, detail::encode_png(detail::image_of("write_png", image)));
}

}  // namespace stretto
