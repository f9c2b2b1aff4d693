#pragma once

#include "stretto/data/audio.h"

namespace stretto::detail {

// `data::audio_folder`, which also lists its samples' files.
data::Dataset audio_folder(const std::string& folder, data::Split split,
                           const data::AudioFolderOptions& options,
                           std::vector<std::string>* paths);

// A file itself, or the recordings below a folder, sorted. Throws if there are none.
std::vector<std::string> sounds_in(const std::string& path);

}  // namespace stretto::detail
