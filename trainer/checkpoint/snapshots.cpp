#include "trainer/checkpoint/snapshots.h"

#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/learned.h"
#include "trainer/checkpoint/records.h"
#include "trainer/loop/steps.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolder = "snapshots";
constexpr const char* kSnapshotKey = "stretto_snapshot";

fs::path snapshot_path(const std::string& run_folder, int64_t batch) {
  return fs::path(run_folder) / kFolder / formatted("ba{}.safetensors", batch);
}

}  // namespace

void SnapshotWriter::take(const State& state) {
  finish();
  NamedTensors weights = evaluated_weights(state);
  for (auto& [name, values] : weights) values = values.clone();
  Metadata metadata = nn::surgery_metadata(state.model.module);
  record_learned(state, metadata);
  request_checksum(metadata);
  Json time = time_as_json(state.timestamp);
  time["format_version"] = kSnapshotFormatVersion;
  metadata[kSnapshotKey] = dump_json(time);
  writing_ = std::async(std::launch::async | std::launch::deferred,
                        [weights = std::move(weights), metadata,
                         path = snapshot_path(state.save_folder, state.timestamp.batch),
                         allocator = scope().allocator] {
                          const Override own(scope(), {.threads = 1, .allocator = allocator});
                          make_folder(path.parent_path());
                          save_safetensors(path, weights, metadata);
                        });
}

void SnapshotWriter::finish() {
  if (writing_.valid()) writing_.get();
}

std::map<int64_t, std::string> list_snapshots(const std::string& run_folder) {
  std::map<int64_t, std::string> paths;
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(fs::path(run_folder) / kFolder, absent)) {
    const std::string name = entry.path().filename();
    const int64_t batch = name.starts_with("ba") ? std::strtoll(name.c_str() + 2, nullptr, 10) : 0;
    if (entry.path() == snapshot_path(run_folder, batch)) paths[batch] = entry.path();
  }
  return paths;
}

bool has_unscored_snapshots(const std::string& run_folder) {
  return !list_snapshots(run_folder).empty() && !is_present(run_folder + "/" + kScoresFile);
}

Snapshot read_snapshot(const std::string& path) {
  Metadata metadata;
  Snapshot snapshot{.weights = load_safetensors(path, &metadata)};
  const Json time = try_parse_json(metadata[kSnapshotKey]);
  if (!time.is_object() || !time.contains("format_version") ||
      time["format_version"] > kSnapshotFormatVersion)
    fail<FileError>("'{}' is not a snapshot that this Stretto reads.", path);
  snapshot.time = time_from_json(time);
  return snapshot;
}

}  // namespace stretto::detail
