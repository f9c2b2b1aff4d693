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

// Runs whose recipes differ only in the seed and the folder.
struct RunGroup {
  std::string name;
  std::vector<RunRecord> runs;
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

  explicit Comparison(const ReportArguments& arguments);
  std::vector<Arrival> arrivals(double price) const;
};

// The first row is the headings.
using TextTable = std::vector<std::vector<std::string>>;

std::string report_page(const Comparison& comparison,
                        const std::vector<std::pair<std::string, TextTable>>& tables);

}  // namespace stretto::cli
