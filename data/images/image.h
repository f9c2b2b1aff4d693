// Images as plain bytes, and the decoders that give them.
#pragma once

#include <string_view>

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// A pixel's channels, one or three, are interleaved.
struct Image {
  int64_t height;
  int64_t width;
  int64_t channels;
  std::vector<std::uint8_t> values;
};

// From and to u8 [channels, height, width].
Image image_of(const char* op, const Tensor& x);
Tensor tensor_of(const Image& image);

// Given an image's upright size, by how much each side may be divided.
using Shrinkage = std::function<double(Size2d size)>;

// RGB and upright, whatever the file is named.
Image decode_image(const std::string& path, const Shrinkage& shrinkage = {});

// `path` only names the bytes in errors.
Image decode_jpeg(const std::string& path, std::string_view bytes, const Shrinkage& shrinkage);
Image decode_png(const std::string& path, std::string_view bytes);
Image decode_webp(const std::string& path, std::string_view bytes);
// i32 [height, width]
Tensor decode_png_mask(const std::string& path, std::string_view bytes);
std::string encode_png(const Image& image);

void require_few_enough_pixels(const std::string& path, int64_t height, int64_t width);
// From 1 to 8, as an EXIF block says; 1 if it says nothing that makes sense.
int exif_orientation(std::string_view tiff);
inline bool swaps_sides(int orientation) { return orientation > 4; }
Image upright(Image image, int orientation);

}  // namespace stretto::detail
