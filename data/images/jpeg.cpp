#include "base/format.h"
#include "build_config.h"
#include "data/images/image.h"

#if STRETTO_HAS_IMAGES
#include <cstdio>  // jpeglib.h uses it without including it
//
#include <jerror.h>
#include <jpeglib.h>

#include <array>

namespace stretto::detail {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifStart{"Exif\0\0", 6};

// libjpeg asks only that this never returns, and `JpegDecoder` frees all that it holds.
[[noreturn]] void refuse(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> reason{};
  codec->err->format_message(codec, reason.data());
  fail<FileError>("'{}' is a JPEG that can't be read: {}.",
                  *static_cast<const std::string*>(codec->client_data), reason.data());
}

// It would fill what is missing with grey.
void refuse_if_cut(j_common_ptr codec, int /*level*/) {
  if (codec->err->msg_code == JWRN_JPEG_EOF || codec->err->msg_code == JWRN_HIT_MARKER)
    refuse(codec);
}

struct JpegDecoder : jpeg_decompress_struct {
  jpeg_error_mgr errors{};

  explicit JpegDecoder(const std::string& path) : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = refuse;
    errors.emit_message = refuse_if_cut;
    client_data = const_cast<std::string*>(&path);
    jpeg_create_decompress(this);
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(this); }

  int orientation() const {
    for (jpeg_saved_marker_ptr marker = marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data),
                                   marker->data_length);
      if (block.starts_with(kExifStart)) return exif_orientation(block.substr(kExifStart.size()));
    }
    return 1;
  }
};

// The inks are stored inverted, as Adobe's programs write them.
void from_cmyk(Image& image) {
  const int64_t pixels = image.height * image.width;
  for (int64_t i = 0; i < pixels; ++i) {
    const int black = image.values[4 * i + 3];
    for (int64_t c = 0; c < 3; ++c)
      image.values[3 * i + c] = (image.values[4 * i + c] * black + 127) / 255;
  }
  image.channels = 3;
  image.values.resize(3 * pixels);
}

}  // namespace

Image decode_jpeg(const std::string& path, std::string_view bytes, const Shrinkage& shrinkage) {
  JpegDecoder file(path);
  jpeg_mem_src(&file, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&file, kExifMarker, 0xFFFF);
  jpeg_read_header(&file, TRUE);
  require_few_enough_pixels(path, file.image_height, file.image_width);
  const int orientation = file.orientation();
  Size2d size(file.image_height, file.image_width);
  if (swaps_sides(orientation)) std::swap(size.height, size.width);
  const double allowed = shrinkage ? shrinkage(size) : 1;
  while (file.scale_denom < 8 && 2 * file.scale_denom <= allowed) file.scale_denom *= 2;
  file.out_color_space = file.num_components == 4 ? JCS_CMYK : JCS_RGB;

  jpeg_start_decompress(&file);
  Image image{file.output_height, file.output_width, file.output_components};
  image.values.resize(image.height * image.width * image.channels);
  while (file.output_scanline < file.output_height) {
    JSAMPROW row = &image.values[file.output_scanline * image.width * image.channels];
    jpeg_read_scanlines(&file, &row, 1);
  }
  if (image.channels == 4) from_cmyk(image);
  return upright(std::move(image), orientation);
}

}  // namespace stretto::detail
#else
stretto::detail::Image stretto::detail::decode_jpeg(const std::string& path,
                                                    std::string_view /*bytes*/,
                                                    const Shrinkage& /*shrinkage*/) {
  fail<FileError>("'{}' is a JPEG, and this build reads no images. Build with -Dimages=enabled.",
                  path);
}
#endif
