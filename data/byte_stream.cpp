#include "data/byte_stream.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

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

ByteStream open_gzip(const std::string& path, [[maybe_unused]] bool limits_expansion) {
#if STRETTO_HAS_ZLIB
  // Prose shrinks about 3 times and repetitive logs 50. Deflate itself stops near 1,000.
  constexpr std::int64_t kMostExpansion = 300;
  constexpr std::int64_t kAlwaysAllowed = 8 << 20;
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) fail<FileError>("cannot read '{}'.", path);
  return [=](void* to, std::int64_t bytes) {
    const auto count = static_cast<std::int64_t>(gzfread(to, 1, bytes, file.get()));
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status != Z_OK)
      fail<FileError>("'{}' is {}. Copy or download it again.", path,
                      status == Z_BUF_ERROR ? "cut short" : "a damaged gzip file");
    if (limits_expansion &&
        gztell(file.get()) > std::max(kAlwaysAllowed, kMostExpansion * gzoffset(file.get())))
      fail<FileError>(
          "'{}' unpacks to over {} times its size, which is the limit. If it is sound, unpack it "
          "first.",
          path, kMostExpansion);
    return count;
  };
#else
  fail<FileError>(
      "'{}' is gzipped, and this build has no zlib. Unpack it, or build with -Dzlib=enabled.",
      path);
#endif
}

ByteStream open_file(const std::string& path, bool limits_expansion) {
  const auto file = std::make_shared<InputFile>(path);
  if (is_gzipped(*file)) return open_gzip(path, limits_expansion);
  return [file, position = std::int64_t{0}](void* to, std::int64_t bytes) mutable {
    const std::int64_t count = std::min(bytes, file->size() - position);
    file->read(position, to, count);
    position += count;
    return count;
  };
}

ByteStream open_pipe(const std::string& path) {
  const std::shared_ptr<std::FILE> file = FileHandle(std::fopen(path.c_str(), "rbe"));
  if (!file) fail<FileError>("cannot read '{}'.", path);
  return [file, path](void* to, std::int64_t bytes) {
    const auto count = static_cast<std::int64_t>(std::fread(to, 1, bytes, file.get()));
    if (std::ferror(file.get()) != 0) fail<FileError>("cannot read '{}'.", path);
    return count;
  };
}

void refuse_binary_formats(const std::string& path, std::string_view start) {
  using namespace std::string_view_literals;
  struct Format {
    std::size_t offset;
    std::string_view magic;
    const char* advice;
  };
  constexpr std::array<Format, 11> kFormats = {
      {{0, "PAR1\x15",
        "a Parquet file. Convert it to CSV, as with pandas.read_parquet(FILE).to_csv(NEW, "
        "index=False)"},
       {0, "ARROW1\0"sv, "an Arrow file. Convert it to CSV or JSON Lines"},
       {0, "PK\3\4", "an Excel workbook or a zip archive. Unpack it, or save the sheet as CSV"},
       {0, "\xD0\xCF\x11\xE0", "an Office file. If it is an Excel workbook, save the sheet as CSV"},
       {0, "%PDF-", "a PDF. Extract its text first"},
       {0,
        "\xFD"
        "7zXZ",
        "packed with xz. Unpack it; if it holds a tar archive, with `tar xf`"},
       {0, "\x28\xB5\x2F\xFD", "packed with Zstandard. Unpack it with `zstd -d`"},
       {4, "1AY&SY", "packed with bzip2. Unpack it with `bunzip2`"},
       {0, "\x1F\x8B", "gzipped twice, or inside a pipe. Unpack it with `gunzip`"},
       {257, "ustar\0"sv, "a tar archive. Unpack it with `tar xf`"},
       {257, "ustar  \0"sv, "a tar archive. Unpack it with `tar xf`"}}};
  for (const Format& format : kFormats) {
    if (start.substr(std::min(format.offset, start.size())).starts_with(format.magic))
      fail<FileError>("'{}' is not text: it is {}.", path, format.advice);
  }
}

}  // namespace

ByteStream open_stream(const std::string& path) { return open_file(path, false); }

ByteStream open_text_stream(const std::string& path) {
  return [path, stream = is_pipe(path) ? open_pipe(path) : open_file(path, true), is_first = true](
             void* to, std::int64_t bytes) mutable {
    const std::int64_t count = stream(to, bytes);
    if (std::exchange(is_first, false))
      refuse_binary_formats(path, {static_cast<char*>(to), static_cast<std::size_t>(count)});
    return count;
  };
}

bool is_pipe(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_fifo(path, absent) ||
         std::filesystem::is_character_file(path, absent) ||
         std::filesystem::is_socket(path, absent);
}

}  // namespace stretto::detail
