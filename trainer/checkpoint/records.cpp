#include "trainer/checkpoint/records.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/files.h"
#include "base/format.h"
#include "stretto/kernels/array.h"
#include "trainer/checkpoint/snapshots.h"
#include "trainer/loop/phases.h"

namespace stretto::detail {
namespace {

constexpr std::array<std::pair<const char*, double Timestamp::*>, 4> kClocks = {
    {{"train_s", &Timestamp::train_seconds},
     {"wall_s", &Timestamp::wall_seconds},
     {"data_s", &Timestamp::data_seconds},
     {"communication_s", &Timestamp::communication_seconds}}};

double number_at(const Json& record, const char* key) {
  return record.contains(key) && record[key].is_number() ? record[key].get<double>() : 0;
}

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

}  // namespace

Json time_as_json(const Timestamp& time) {
  Json record{{"batch", time.batch}, {"epoch", time.epoch}};
  for (const auto& [key, clock] : kClocks) record[key] = time.*clock;
  return record;
}

Timestamp time_from_json(const Json& record) {
  Timestamp time{kernels::convert<int64_t>(number_at(record, "epoch")),
                 kernels::convert<int64_t>(number_at(record, "batch"))};
  for (const auto& [key, clock] : kClocks) time.*clock = number_at(record, key);
  return time;
}

// A last line that a kill has cut is passed over.
std::map<std::string, Curve> read_curves(const std::string& run_folder) {
  if (!is_present(run_folder + "/" + kMetricsFile))
    fail<FileError>("'{}' is not a run folder: it has no {}.", run_folder, kMetricsFile);
  std::map<std::string, Curve> curves;
  for (const char* file : {kMetricsFile, kScoresFile}) {
    std::ifstream lines(run_folder + "/" + file);
    for (std::string line; std::getline(lines, line);) {
      const Json record = try_parse_json(line);
      if (!record.is_object()) continue;
      for (const auto& [key, value] : record.items()) {
        if (value.is_number() && key.find('/') != std::string::npos)
          curves[key].push_back({time_from_json(record), value.get<double>()});
      }
    }
  }
  for (auto& [key, curve] : curves)
    std::stable_sort(curve.begin(), curve.end(), [](const Measurement& a, const Measurement& b) {
      return a.time.train_seconds < b.time.train_seconds;
    });
  return curves;
}

bool names_a_cost(const std::string& metric_name) {
  constexpr std::array kCosts = {"loss", "error", "entropy", "perplexity", "rmse", "mae"};
  if (metric_name.find("/loss/") != std::string::npos) return true;  // a phase's or a term's
  const std::string metric = metric_name.substr(metric_name.rfind('/') + 1);
  return std::any_of(kCosts.begin(), kCosts.end(),
                     [&](const char* word) { return metric.find(word) != std::string::npos; });
}

void check_is_logged(const std::string& metric_name, const State& state) {
  std::vector<std::string> names;
  const auto add_names = [&](const std::string& prefix) {
    names.push_back(prefix + "/loss");
    for (std::size_t i = 0; i < state.phases.size(); ++i) {
      const PhaseView phase(state, i);
      if (!phase.given().name.empty()) names.push_back(phase.loss_key(prefix));
      for (const LossTerm& term : phase.terms()) {
        if (!term.name.empty()) names.push_back(phase.loss_key(prefix, term.name));
      }
    }
    for (const auto& [name, of_loss] : state.model.loss_metrics)
      names.push_back(prefix + "/" + name);
    for (const Handle<Metric>& metric : state.model.metrics)
      names.push_back(prefix + "/" + metric->name());
  };
  add_names("train");
  for (const Evaluator& evaluator : state.eval) add_names(evaluator.name);
  if (std::find(names.begin(), names.end(), metric_name) == names.end())
    fail<ValueError>("there is no metric '{}' to watch. This run has: {}.", metric_name,
                     join(names));
}

std::optional<Measurement> first_reaching(const Curve& curve, double threshold,
                                          bool lower_is_better) {
  for (const Measurement& point : curve) {
    if (lower_is_better ? point.value <= threshold : point.value >= threshold) return point;
  }
  return std::nullopt;
}

std::optional<double> value_after(const Curve& curve, double seconds, double Timestamp::* clock) {
  std::optional<double> value;
  for (const Measurement& point : curve) {
    if (point.time.*clock <= seconds) value = point.value;
  }
  return value;
}

void write_goal(const std::string& run_folder, const Goal& goal) {
  if (goal.thresholds.empty() && goal.times.empty()) return;
  const Curve curve = read_curves(run_folder)[goal.metric];
  Json json{{"metric", goal.metric},
            {"lower_is_better", lower_is_better(goal)},
            {"awaits_scoring", has_unscored_snapshots(run_folder)},
            {"thresholds", Json::array()},
            {"times", Json::array()}};
  for (const double threshold : goal.thresholds) {
    const std::optional<Measurement> point =
        first_reaching(curve, threshold, lower_is_better(goal));
    Json entry = point ? time_as_json(point->time) : Json::object();
    entry.update({{"threshold", threshold}, {"reached", point.has_value()}});
    json["thresholds"].push_back(entry);
  }
  for (const double seconds : goal.times)
    json["times"].push_back(
        {{"seconds", seconds},
         {"by_train_s", or_null(value_after(curve, seconds, &Timestamp::train_seconds))},
         {"by_wall_s", or_null(value_after(curve, seconds, &Timestamp::wall_seconds))}});
  write_file(run_folder + "/" + kGoalFile, dump_json(json, 2) + "\n");
}

std::optional<Goal> read_goal(const std::string& run_folder) {
  const std::string path = run_folder + "/" + kGoalFile;
  if (!is_present(path)) return std::nullopt;
  try {
    const Json json = try_parse_json(read_file(path));
    Goal goal{.metric = json.at("metric"),
              .lower_is_better = json.at("lower_is_better").get<bool>()};
    for (const Json& entry : json.at("thresholds"))
      goal.thresholds.push_back(entry.at("threshold"));
    for (const Json& entry : json.at("times")) goal.times.push_back(entry.at("seconds"));
    return goal;
  } catch (const Json::exception& error) {
    fail<FileError>("'{}' is damaged: {}", path, error.what());
  }
}

}  // namespace stretto::detail
