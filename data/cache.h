// Where data that has been prepared once is kept.
#pragma once

#include <filesystem>

#include "base/files.h"
#include "data/environment.h"
#include "stretto/tensor/random.h"

namespace stretto::detail {

// Makes it too.
inline std::string cache_folder(const std::string& chosen) {
  std::string folder = chosen.empty() ? environment({"STRETTO_CACHE"}) : chosen;
  if (folder.empty()) folder = user_cache_folder() + "/stretto";
  make_folder(folder);
  return folder;
}

// A key that changes whenever the file does.
inline std::uint64_t key_with_file(std::uint64_t key, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  key = mix_key(mix_key(key, fs::absolute(path).lexically_normal().string()),
                fs::file_size(path, unreadable));
  return mix_key(key, fs::last_write_time(path, unreadable).time_since_epoch().count());
}

}  // namespace stretto::detail
