#include "data/images/public_sets.h"

#include <array>
#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "build_config.h"
#include "data/byte_stream.h"
#include "data/download.h"
#include "stretto/data/image_sets.h"
#include "stretto/tensor/scope.h"

#if STRETTO_HAS_CURL
#include <md5.h>
#endif

namespace stretto {
namespace {

namespace fs = std::filesystem;

constexpr std::array kIdxFiles = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                  "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};

struct IdxSource {
  const char* home;
  std::array<const char*, kIdxFiles.size()> checksums;
};

constexpr IdxSource kFashion{
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
    {"8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe",
     "bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"}};
constexpr IdxSource kDigits{
    "https://ossci-datasets.s3.amazonaws.com/mnist",
    {"f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432",
     "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"}};

std::string md5_of([[maybe_unused]] const std::string& path) {
  std::array<char, 33> digest{};
#if STRETTO_HAS_CURL
  MD5File(path.c_str(), digest.data());
#endif
  return digest.data();
}

// A folder that lacks nothing may be read-only.
template <class Fetch>
void if_missing(const std::string& folder, const std::function<bool()>& is_there, Fetch fetch) {
  if (is_there()) return;
  detail::make_folder(folder);
  const detail::FileLock lock(folder + "/.download.lock");
  if (!is_there()) fetch();
}

void download_cifar10(const std::string& folder, const std::string& home) {
  const std::string archive = folder + "/cifar-10-binary.tar.gz.unpacking";
  // The archive goes last, so while it is there the unpacking may have been cut off.
  const auto is_there = [&] {
    return detail::is_present(folder + "/test_batch.bin") && !detail::is_present(archive);
  };
  if_missing(folder, is_there, [&] {
    if (!detail::is_present(archive))
      detail::download_checked(home + "/cifar-10-binary.tar.gz", archive,
                               "c32a1d4ab5d03f1284b67883e8d87530");
    detail::unpack_flat(archive, folder);
    fs::remove(archive);
  });
}

}  // namespace

void detail::download_checked(const std::string& url, const std::string& path,
                              const std::string& md5) {
  const std::string unchecked = path + ".unchecked";
  if (const long status = download(url, unchecked).status; status / 100 != 2)
    fail<FileError>("{} answered {}.", url, status);
  if (const std::string actual = md5_of(unchecked); actual != md5) {
    fs::remove(unchecked);
    fail<FileError>("{} has the MD5 checksum {}, but the published one is {}. Nothing was kept.",
                    url, actual, md5);
  }
  fs::rename(unchecked, path);
  notify(formatted("Downloaded {}.", url));
}

void detail::unpack_flat(const std::string& archive, const std::string& folder) {
  constexpr int64_t kBlock = 512, kNameBytes = 100, kSizeAt = 124, kSizeBytes = 12, kTypeAt = 156;
  const ByteStream stream = open_stream(archive);
  for (std::string block(kBlock, '\0'); stream(block.data(), kBlock) == kBlock && block[0] != 0;) {
    const std::string name =
        fs::path(block.substr(0, std::min<std::size_t>(block.find('\0'), kNameBytes))).filename();
    std::optional<AtomicFile> file;
    if (block[kTypeAt] == '0' && is_plain_name(name)) file.emplace(folder + "/" + name);
    for (int64_t left = std::strtoll(block.substr(kSizeAt, kSizeBytes).c_str(), nullptr, 8);
         left > 0; left -= kBlock) {
      if (stream(block.data(), kBlock) != kBlock) fail<FileError>("'{}' is cut short.", archive);
      if (file) file->write(std::string_view(block).substr(0, left));
    }
    if (file) file->commit();
  }
}

void data::download(PublicSet set, const std::string& folder, const std::string& mirror) {
  const auto home_or = [&](const char* own) {
    return mirror.empty() ? own : mirror.substr(0, mirror.find_last_not_of('/') + 1);
  };
  if (set == PublicSet::cifar10)
    return download_cifar10(folder, home_or("https://www.cs.toronto.edu/~kriz"));
  const IdxSource& source = set == PublicSet::mnist ? kDigits : kFashion;
  for (std::size_t i = 0; i < kIdxFiles.size(); ++i) {
    const std::string path = folder + "/" + kIdxFiles.at(i);
    if_missing(
        folder, [&] { return detail::is_present(path) || detail::is_present(path + ".gz"); },
        [&] {
          detail::download_checked(formatted("{}/{}.gz", home_or(source.home), kIdxFiles.at(i)),
                                   path + ".gz", source.checksums.at(i));
        });
  }
}

}  // namespace stretto
