#include "base/format.h"
#include "build_config.h"
#include "data/images/image.h"
#include "stretto/autograd/ops.h"

#if STRETTO_HAS_IMAGES
#include <png.h>

#include <cstring>

namespace stretto::detail {
namespace {

class PngDecoder {
 public:
  PngDecoder(const std::string& path, std::string_view bytes) : path_(path), rest_(bytes) {
    handles_.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, refuse,
                                          [](png_structp /*png*/, const char* /*warning*/) {});
    handles_.info = png_create_info_struct(png());
    if (handles_.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png(), this, read);
    png_read_info(png(), info());
    require_few_enough_pixels(path, png_get_image_height(png(), info()),
                              png_get_image_width(png(), info()));
  }

  png_structp png() const { return handles_.png; }
  png_infop info() const { return handles_.info; }

  // Upright, without alpha. `channels` is the bytes of a pixel.
  Image pixels() const {
    png_set_strip_alpha(png());
    const int passes = png_set_interlace_handling(png());
    png_read_update_info(png(), info());
    const auto row_bytes = static_cast<int64_t>(png_get_rowbytes(png(), info()));
    Image image{png_get_image_height(png(), info()), png_get_image_width(png(), info())};
    image.channels = row_bytes / image.width;
    image.values.resize(image.height * row_bytes);
    for (int64_t i = 0; i < passes * image.height; ++i)
      png_read_row(png(), &image.values[i % image.height * row_bytes], nullptr);
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png(), info(), &size, &exif);
    return upright(std::move(image), exif_orientation({reinterpret_cast<const char*>(exif), size}));
  }

 private:
  // libpng asks only that this never returns.
  [[noreturn]] static void refuse(png_structp png, const char* reason) {
    fail<FileError>("'{}' is a PNG that can't be read: {}.",
                    static_cast<PngDecoder*>(png_get_error_ptr(png))->path_, reason);
  }

  static void read(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) refuse(png, "it is cut short");
    std::memcpy(to, rest.data(), count);
    rest.remove_prefix(count);
  }

  struct Handles {
    png_structp png = nullptr;
    png_infop info = nullptr;
    ~Handles() { png_destroy_read_struct(&png, &info, nullptr); }
  };

  std::string path_;
  std::string_view rest_;
  Handles handles_;
};

}  // namespace

Image decode_png(const std::string& path, std::string_view bytes) {
  const PngDecoder file(path, bytes);
  png_set_expand(file.png());
  png_set_strip_16(file.png());
  png_set_gray_to_rgb(file.png());
  return file.pixels();
}

Tensor decode_png_mask(const std::string& path, std::string_view bytes) {
  const PngDecoder file(path, bytes);
  const int64_t value_bytes = png_get_bit_depth(file.png(), file.info()) == 16 ? 2 : 1;
  png_set_packing(file.png());
  const Image image = file.pixels();
  Tensor mask = empty({image.height, image.width}, DType::i32);
  auto* label = mask.data<std::int32_t>();
  for (auto pixel = image.values.begin(); pixel < image.values.end(); pixel += image.channels) {
    if (!std::equal(pixel + value_bytes, pixel + image.channels, pixel))
      fail<FileError>(
          "the mask '{}' is in colour. Save it as a grey or palette PNG whose values are the "
          "classes.",
          path);
    *label++ = value_bytes == 2 ? pixel[0] * 256 + pixel[1] : pixel[0];
  }
  return mask;
}

std::string encode_png(const Image& image) {
  png_image header{
      .version = PNG_IMAGE_VERSION,
      .width = static_cast<png_uint_32>(image.width),
      .height = static_cast<png_uint_32>(image.height),
      .format = image.channels == 3 ? png_uint_32{PNG_FORMAT_RGB} : png_uint_32{PNG_FORMAT_GRAY}};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, image.values.data(), 0, nullptr) ==
      0)
    fail<WriteError>("cannot make a PNG: {}.", static_cast<const char*>(header.message));
  bytes.resize(size);
  return bytes;
}

}  // namespace stretto::detail
#else
namespace stretto::detail {

constexpr const char* kAbsent = "this build has no PNG codec. Build with -Dimages=enabled.";

Image decode_png(const std::string& /*path*/, std::string_view /*bytes*/) {
  throw FileError(kAbsent);
}
Tensor decode_png_mask(const std::string& /*path*/, std::string_view /*bytes*/) {
  throw FileError(kAbsent);
}
std::string encode_png(const Image& /*image*/) { throw WriteError(kAbsent); }

}  // namespace stretto::detail
#endif
