// A folder for each class, with its files anywhere below.
#pragma once

#include "data/images/folders.h"

namespace stretto::detail {

struct LabelledFile {
  std::string path;
  int64_t label;
};

// Which files are samples, and what messages call them.
struct SampleFiles {
  bool (*has_ending)(const std::string& name);
  const char* formats;
  const char* noun;
  const char* example;
};

// A split's files. It fills in the class names, if the options have none.
std::vector<LabelledFile> list_classes(const std::string& folder, data::Split split,
                                       const SampleFiles& kind, data::FolderOptions& options);

}  // namespace stretto::detail
