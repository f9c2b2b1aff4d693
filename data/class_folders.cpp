#include "data/class_folders.h"

#include <algorithm>

#include "base/format.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

void refuse_other_layouts(const std::string& folder, const std::vector<std::string>& classes,
                          const SampleFiles& kind) {
  if (classes.empty())
    fail<FileError>("'{}' has no folders. Put each class's {} in a folder of its name, such as {}.",
                    folder, kind.noun, kind.example);
  const auto is_split = [](std::string name) {
    for (char& letter : name) letter = static_cast<char>(letter | 0x20);  // lower case
    return name.starts_with("train") || name.starts_with("test") || name.starts_with("val");
  };
  if (std::all_of(classes.begin(), classes.end(), is_split))
    fail<FileError>("'{}' holds splits ({}), and not classes. Name one of those folders.", folder,
                    join(classes));
}

}  // namespace

std::vector<LabelledFile> list_classes(const std::string& folder, data::Split split,
                                       const SampleFiles& kind, data::FolderOptions& options) {
  const std::vector<std::string> classes = subfolders(folder);
  refuse_other_layouts(folder, classes, kind);
  std::vector<std::string>& known = options.class_names;
  const bool is_learning = known.empty();
  std::vector<LabelledFile> samples;
  std::vector<std::string> others;
  for (const std::string& name : classes) {
    const std::filesystem::path own = std::filesystem::path(folder) / name;
    std::vector<std::string> files;
    for (const std::string& file : files_below(own)) {
      if (kind.has_ending(file)) files.push_back(file);
      else others.push_back(name + "/" + file);
    }
    if (files.empty()) {
      notify(formatted("'{}' has no {} in '{}', so that is no class.", folder, kind.formats, name));
      continue;
    }
    if (is_learning) known.push_back(name);
    const int64_t label = std::find(known.begin(), known.end(), name) - known.begin();
    if (label == std::ssize(known))
      fail<FileError>("'{}' has the class '{}', which the training data lacks.", folder, name);
    keep_marked(files, in_split(files, split, options));
    for (const std::string& file : files) samples.push_back({own / file, label});
  }
  if (!others.empty() && (split == data::Split::train || options.eval_fraction == 0))
    notify(formatted("'{}' has {} file(s) not named as a {}, such as '{}'. They are not used.",
                     folder, others.size(), kind.formats, others[0]));
  if (known.size() == 1)
    fail<FileError>("'{}' has only the class '{}'. Give each of at least two classes a folder.",
                    folder, known[0]);
  if (samples.empty() &&
      (split == data::Split::train || options.eval_fraction == 0 || options.folds > 0))
    fail<FileError>("'{}' has no {} files in its folders.", folder, kind.formats);
  return samples;
}

}  // namespace stretto::detail
