#include "recipes/data_digest.h"

#include <filesystem>

#include "base/digest.h"
#include "base/format.h"
#include "data/images/folders.h"

namespace stretto::recipe {
namespace {

// Reading all of ImageNet or C4 would hold up every start, so past these only the sizes count.
constexpr std::uintmax_t kMostDigestedBytes = std::uintmax_t{4} << 30U;
constexpr std::size_t kMostDigestedFiles = 20'000;

std::string with_files(const detail::Digest& digest, const std::vector<std::string>& files) {
  std::uintmax_t total = 0;
  for (const std::string& path : files) {
    std::error_code unreadable;
    const std::uintmax_t size = std::filesystem::file_size(path, unreadable);
    digest.add(formatted("{}\n", size));
    total += unreadable ? 0 : size;
  }
  for (const std::string& path : files) {
    std::error_code unreadable;  // such a file is for its reader to refuse, or to skip
    if (total <= kMostDigestedBytes && files.size() <= kMostDigestedFiles &&
        std::filesystem::is_regular_file(path, unreadable))
      digest.add_file(path);
  }
  return digest.text();
}

}  // namespace

std::string digest_of_data(const std::vector<std::string>& files) { return with_files({}, files); }

std::string digest_of_folder(const std::string& folder,
                             const std::function<bool(const std::string& name)>& is_data) {
  if (std::error_code unreadable; !std::filesystem::is_directory(folder, unreadable))
    return digest_of_data({folder});
  const detail::Digest digest;
  std::vector<std::string> files;
  for (const std::string& name : detail::files_below(folder)) {
    if (!is_data(name)) continue;
    digest.add(name + "\n");
    files.push_back(std::filesystem::path(folder) / name);
  }
  return with_files(digest, files);
}

}  // namespace stretto::recipe
