// Runs side by side, for `stretto report`.
#pragma once

#include "cli/commands.h"
#include "trainer/checkpoint/records.h"

namespace stretto::cli {

struct RunRecord {
  std::string name;
  std::map<std::string, detail::Curve> curves;
  Timestamp end;
};

// Runs whose recipes differ only in the seed, the fold and the folder.
struct RunGroup {
  std::string name;
  std::vector<RunRecord> runs;
  std::map<std::string, std::string> settings;  // by dotted key
  bool has_folds = false;
};

// When a group reached a threshold. The times are medians, and missing unless most of its runs did.
struct Arrival {
  const RunGroup* group;
  double threshold;
  int64_t reached = 0;
  std::optional<double> train_seconds, wall_seconds;
  std::optional<double> soonest, latest;  // of the training times of those that did
  std::optional<double> speed_up, cost;
};

struct Comparison {
  Goal goal;
  std::vector<RunGroup> groups;
  bool has_thresholds = false;  // false if they are only what every run reached

  explicit Comparison(const ReportArguments& arguments);
  std::vector<Arrival> arrivals(double price) const;
};

// In pages/curves.cpp.
std::string curves_html(const Comparison& comparison, bool by_step);

}  // namespace stretto::cli
