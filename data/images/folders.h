// What the data sets of files share: finding them, holding some out, and reading them on threads.
#pragma once

#include <filesystem>

#include "stretto/data/image_folders.h"

namespace stretto::detail {

enum class FileKind : std::uint8_t { other, image, volume };

// By its ending, in any case.
FileKind kind_of(const std::string& path);
// Without that ending.
std::string stem_of(const std::string& path);
// The names of the folders in one that aren't hidden, sorted.
std::vector<std::string> subfolders(const std::filesystem::path& folder);
// The paths from a folder to all its files that aren't hidden, sorted. Links are followed.
std::vector<std::string> files_below(const std::filesystem::path& folder);

// Whether each of these names is in the split. It depends only on the names.
std::vector<bool> in_split(const std::vector<std::string>& names, data::Split split,
                           const data::FolderOptions& options);

// `data::image_folder`, which also lists its samples' files.
data::Dataset image_folder(const std::string& folder, data::Split split,
                           const data::FolderOptions& options, std::vector<std::string>* paths);

// Calls `work(i)` for each i below `count`. Rethrows what the lowest failing i threw.
void on_workers(int64_t count, int workers, const std::function<void(int64_t)>& work);

// Calls `attempt` on each item. With `skip_bad` it drops and reports those that throw FileError.
std::vector<bool> try_each(int64_t count, const data::FolderOptions& options,
                           const std::function<void(int64_t)>& attempt);

template <class Item>
void keep_marked(std::vector<Item>& items, const std::vector<bool>& marks) {
  std::vector<Item> kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (marks[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

// A data set whose samples are read one by one: each an input [channels, height, width] and a
// label.
using SampleReader = std::function<std::pair<Tensor, Tensor>(int64_t index, RandomStream& rng)>;
data::Dataset dataset_of(int64_t size, const data::FolderOptions& options, SampleReader read);

}  // namespace stretto::detail
