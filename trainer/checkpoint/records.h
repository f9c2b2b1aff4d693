// A run's logged values, read back, and when they reached what.
#pragma once

#include "base/json.h"
#include "stretto/trainer/loggers.h"

namespace stretto::detail {

constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kScoresFile = "scores.jsonl";  // of the snapshots
constexpr const char* kGoalFile = "time_to_accuracy.json";
constexpr const char* kSummaryFile = "summary.json";  // written last, so it marks a finished run

// Under the keys of metrics.jsonl.
Json time_as_json(const Timestamp& time);
Timestamp time_from_json(const Json& record);

struct Measurement {
  Timestamp time;
  double value;
};
using Curve = std::vector<Measurement>;

// Every finite value of each key in a run's metrics and scores, in the order of time.
std::map<std::string, Curve> read_curves(const std::string& run_folder);

// Whether it is named as a loss or an error is.
bool names_a_cost(const std::string& metric_name);
inline bool lower_is_better(const Goal& goal) {
  return goal.lower_is_better.value_or(names_a_cost(goal.metric));
}
// Throws unless the run will log it.
void check_is_logged(const std::string& metric_name, const State& state);

// The first value that is at least as good.
std::optional<Measurement> first_reaching(const Curve& curve, double threshold,
                                          bool lower_is_better);
// The last value by then, on one of the two clocks.
std::optional<double> value_after(const Curve& curve, double seconds, double Timestamp::* clock);

// Writes nothing for a goal without thresholds or times.
void write_goal(const std::string& run_folder, const Goal& goal);
std::optional<Goal> read_goal(const std::string& run_folder);

}  // namespace stretto::detail
