#include "trainer/checkpoint/learned.h"

#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/run_folder.h"

namespace stretto::detail {
namespace {

constexpr const char* kClassesKey = "stretto_classes";
constexpr const char* kPreprocessingKey = "stretto_preprocessing";

std::vector<std::string> class_names_in(const Json& names, const std::string& path) {
  try {
    return names.get<std::vector<std::string>>();
  } catch (const Json::exception&) {
    fail<FileError>("'{}' is damaged: its class names are not a list of texts.", path);
  }
}

}  // namespace

void record_learned(const State& state, Metadata& metadata) {
  // A header holds 100 MB. Millions of ids stay in the run's folder alone.
  constexpr std::size_t kMostBytes = 16 << 20;
  if (const std::vector<std::string>& names = state.train.dataset().class_names(); !names.empty())
    metadata[kClassesKey] = dump_json(names);
  const auto table = state.save_files.find(kPreprocessingFile);
  if (table != state.save_files.end() && table->second.size() <= kMostBytes)
    metadata[kPreprocessingKey] = table->second;
}

Learned learned_in(const Metadata& metadata, const std::string& path) {
  const std::string run = path.empty() ? "" : run_folder_around(path);
  Learned learned;
  if (metadata.contains(kClassesKey)) {
    learned.class_names = class_names_in(try_parse_json(metadata.at(kClassesKey)), path);
  } else if (!run.empty()) {
    const Json description = try_parse_json(read_file(run + "/" + kDescriptionFile));
    if (description.contains("class_names"))
      learned.class_names = class_names_in(description["class_names"], run);
  }
  if (metadata.contains(kPreprocessingKey)) learned.preprocessing = metadata.at(kPreprocessingKey);
  else if (!run.empty() && is_present(run + "/" + kPreprocessingFile))
    learned.preprocessing = read_file(run + "/" + kPreprocessingFile);
  return learned;
}

Learned learned_with(const std::string& path) {
  std::error_code unreadable;
  const std::string file =
      std::filesystem::is_directory(path, unreadable) ? path + "/" + kWeightsFile : path;
  return learned_in(is_present(file) ? read_index(file).metadata : Metadata(), path);
}

std::string run_folder_around(const std::string& path) {
  std::error_code unreadable;
  std::filesystem::path folder = std::filesystem::absolute(path, unreadable);
  if (!std::filesystem::is_directory(folder, unreadable)) {
    const bool is_final =
        folder.filename() == kWeightsFile || folder.filename() == kBestWeightsFile;
    folder = folder.parent_path();
    if (!is_final && folder.filename() != kCheckpointsFolder && folder.filename() != "snapshots")
      return "";
    if (!is_final) folder = folder.parent_path();
  }
  return is_present(folder / kDescriptionFile) ? folder.string() : "";
}

}  // namespace stretto::detail
