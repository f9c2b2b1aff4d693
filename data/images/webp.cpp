#include "base/format.h"
#include "build_config.h"
#include "data/images/image.h"

#if STRETTO_HAS_WEBP
#include <webp/decode.h>
#include <webp/demux.h>

namespace stretto::detail {
namespace {

int webp_orientation(const WebPData& file) {
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&file),
                                                                    WebPDemuxDelete);
  WebPChunkIterator exif{};
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) == 0) return 1;
  std::string_view tiff(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  if (const std::string_view mark("Exif\0\0", 6); tiff.starts_with(mark))
    tiff.remove_prefix(mark.size());
  return exif_orientation(tiff);
}

}  // namespace

Image decode_webp(const std::string& path, std::string_view bytes) {
  const WebPData file{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
    fail<FileError>("'{}' is a WebP whose header can't be read.", path);
  if (features.has_animation != 0)
    fail<FileError>("'{}' is an animation. Save one frame of it.", path);
  require_few_enough_pixels(path, features.height, features.width);
  Image image{features.height, features.width, 3};
  image.values.resize(image.height * image.width * image.channels);
  if (WebPDecodeRGBInto(file.bytes, file.size, image.values.data(), image.values.size(),
                        3 * features.width) == nullptr)
    fail<FileError>("'{}' is a WebP that is damaged or cut short.", path);
  return upright(std::move(image), webp_orientation(file));
}

}  // namespace stretto::detail

#else

stretto::detail::Image stretto::detail::decode_webp(const std::string& path,
                                                    std::string_view /*bytes*/) {
  fail<FileError>(
      "'{}' is a WebP, and this build has no codec for that. Build with -Dwebp=enabled.", path);
}

#endif
