// Weights with the time at which they were taken, for scoring after the run.
#pragma once

#include <future>

#include "stretto/trainer/state.h"

namespace stretto::detail {

constexpr int kSnapshotFormatVersion = 1;

// Training waits only for a copy in memory, and for the snapshot before if that isn't written yet.
class SnapshotWriter {
 public:
  void take(const State& state);
  // Throws what writing threw.
  void finish();

 private:
  std::future<void> writing_;
};

struct Snapshot {
  Timestamp time;
  NamedTensors weights;
};

// By batch.
std::map<int64_t, std::string> list_snapshots(const std::string& run_folder);
Snapshot read_snapshot(const std::string& path);
bool has_unscored_snapshots(const std::string& run_folder);

}  // namespace stretto::detail
