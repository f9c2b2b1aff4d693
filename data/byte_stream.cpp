#include "data/byte_stream.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/format.h"
#include "build_config.h"

#if STRETTO_HAS_ZLIB
#include <zlib.h>
#endif

namespace stretto::detail {
namespace {

bool is_gzipped(const InputFile& file) {
  std::array<unsigned char, 2> magic{};
  if (file.size() >= 2) file.read(0, magic.data(), 2);
  return magic[0] == 0x1F && magic[1] == 0x8B;
}

ByteStream open_gzip(const std::string& path) {
#if STRETTO_HAS_ZLIB
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) fail<FileError>("cannot read '{}'.", path);
  return [file, path](void* to, std::int64_t bytes) {
    const auto count = static_cast<std::int64_t>(gzfread(to, 1, bytes, file.get()));
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status != Z_OK)
      fail<FileError>("'{}' is {}. Copy or download it again.", path,
                      status == Z_BUF_ERROR ? "cut short" : "a damaged gzip file");
    return count;
  };
#else
  fail<FileError>(
      "'{}' is gzipped, and this build has no zlib. Unpack it, or build with -Dzlib=enabled.",
      path);
#endif
}

}  // namespace

ByteStream open_stream(const std::string& path) {
  const auto file = std::make_shared<InputFile>(path);
  if (is_gzipped(*file)) return open_gzip(path);
  return [file, position = std::int64_t{0}](void* to, std::int64_t bytes) mutable {
    const std::int64_t count = std::min(bytes, file->size() - position);
    file->read(position, to, count);
    position += count;
    return count;
  };
}

}  // namespace stretto::detail
