#include "cli/comparison.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "recipes/auto_settings.h"
#include "recipes/yaml.h"
#include "trainer/checkpoint/snapshots.h"

namespace stretto::cli {
namespace {

// So that 1e-3 and 0.001 are one recipe.
void respell_numbers(Setting& setting) {
  for (Setting& item : setting.items) respell_numbers(item);
  const char* end = setting.text.data() + setting.text.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(setting.text.c_str(), end, number);
  if (error == std::errc() && stop == end) setting.text = formatted("{}", number);
}

using DottedKeys = std::map<std::string, std::string>;

void add_dotted(const Setting& setting, const std::string& key, DottedKeys& keys) {
  const bool has_maps = std::ranges::any_of(setting.items, &Setting::is_map);
  if (!setting.is_map() && !has_maps) keys[key] = to_string(setting);
  for (std::size_t i = 0; (setting.is_map() || has_maps) && i < setting.items.size(); ++i)
    add_dotted(setting.items[i],
               (key.empty() ? "" : key + ".") +
                   (setting.is_map() ? setting.items[i].key : std::to_string(i)),
               keys);
}

// Empty for a run that no recipe made.
DottedKeys settings_of(const std::string& folder) {
  const std::string path = folder + "/config.yaml";
  if (!detail::is_present(path)) return {};
  Setting settings = recipe::parse_yaml(detail::read_file(path), path);
  respell_numbers(settings);
  DottedKeys keys;
  add_dotted(settings, "", keys);
  for (const char* key : {"save_folder", "autoresume"}) keys.erase(key);
  const std::string description = folder + "/run.json";
  const detail::Json run = detail::is_present(description)
                               ? detail::try_parse_json(detail::read_file(description))
                               : detail::Json();
  if (run.contains("ranks")) keys["ranks"] = detail::dump_json(run["ranks"]);
  return keys;
}

RunRecord read_record(const std::string& folder) {
  RunRecord run{folder, detail::read_curves(folder)};
  if (detail::has_unscored_snapshots(folder))
    fail<FileError>("'{0}' has snapshots that aren't scored yet. First run: stretto score {0}",
                    folder);
  for (const auto& [name, curve] : run.curves) {
    if (curve.back().time.wall_seconds > run.end.wall_seconds) run.end = curve.back().time;
  }
  if (const std::string summary = folder + "/" + detail::kSummaryFile; detail::is_present(summary))
    run.end = detail::time_from_json(detail::try_parse_json(detail::read_file(summary)));
  return run;
}

std::vector<RunGroup> grouped(const std::vector<std::string>& folders) {
  std::vector<RunGroup> groups;
  std::map<DottedKeys, std::pair<std::size_t, std::set<std::string>>> by_recipe;
  for (const std::string& folder : folders) {
    const RunRecord run = read_record(folder);
    const DottedKeys settings = settings_of(folder);
    DottedKeys shared = settings;
    const std::string repeat =
        std::exchange(shared["seed"], "") + " " + std::exchange(shared["data.fold"], "");
    const bool has_folds = settings.contains("data.folds") && settings.at("data.folds") != "null";
    // Each fold settles these from its own rows.
    if (has_folds)
      std::erase_if(shared,
                    [](const auto& entry) { return entry.first.starts_with("class_weights."); });
    const auto known = by_recipe.find(shared);
    // The same seed again was run under other conditions, which is what is being compared.
    if (!settings.empty() && known != by_recipe.end() &&
        known->second.second.insert(repeat).second) {
      groups[known->second.first].runs.push_back(run);
    } else {
      by_recipe[shared] = {groups.size(), {repeat}};
      groups.push_back({folder, {run}, settings, has_folds});
    }
  }
  return groups;
}

// A run that never arrives counts as the slowest.
std::optional<double> median(std::vector<double> times, std::size_t runs) {
  std::sort(times.begin(), times.end());
  if (runs / 2 >= times.size()) return std::nullopt;
  return (times[(runs - 1) / 2] + times[runs / 2]) / 2;
}

// The best value that every run reached.
double common_level(const Comparison& comparison) {
  const double sign = detail::lower_is_better(comparison.goal) ? -1 : 1;
  double level = INFINITY;
  for (const RunGroup& group : comparison.groups) {
    for (const RunRecord& run : group.runs) {
      double best = -INFINITY;
      for (const detail::Measurement& point : run.curves.at(comparison.goal.metric))
        best = std::max(best, sign * point.value);
      level = std::min(level, best);
    }
  }
  return sign * level;
}

}  // namespace

Comparison::Comparison(const ReportArguments& arguments)
    : goal{.metric = arguments.metric}, groups(grouped(arguments.runs)) {
  std::set<double> thresholds;
  std::set<double> times;
  for (const std::string& folder : arguments.runs) {
    const std::optional<Goal> own = detail::read_goal(folder);
    if (own && goal.metric.empty()) goal.metric = own->metric;
    if (!own || own->metric != goal.metric) continue;
    goal.lower_is_better = own->lower_is_better;
    thresholds.insert(own->thresholds.begin(), own->thresholds.end());
    times.insert(own->times.begin(), own->times.end());
  }
  if (goal.metric.empty())
    goal.metric = recipe::main_metric(
        [&](const std::string& name) { return groups[0].runs[0].curves.contains(name); });
  if (arguments.metric.empty() && !groups[0].runs[0].curves.contains("eval/loss") &&
      goal.metric == "eval/loss")
    goal.metric = "train/loss";
  for (const RunGroup& group : groups) {
    for (const RunRecord& run : group.runs) {
      std::vector<std::string> names;
      for (const auto& [name, curve] : run.curves) names.push_back(name);
      if (!run.curves.contains(goal.metric))
        fail<ValueError>("'{}' has no values of {}. Give --metric one of: {}.", run.name,
                         goal.metric, join(names));
    }
  }
  if (!arguments.thresholds.empty())
    thresholds = {arguments.thresholds.begin(), arguments.thresholds.end()};
  has_thresholds = !thresholds.empty();
  if (thresholds.empty()) thresholds = {common_level(*this)};
  goal.thresholds.assign(thresholds.begin(), thresholds.end());
  if (detail::lower_is_better(goal)) std::reverse(goal.thresholds.begin(), goal.thresholds.end());
  goal.times.assign(times.begin(), times.end());
}

std::vector<Arrival> Comparison::arrivals(double price) const {
  std::vector<Arrival> all;
  for (const double threshold : goal.thresholds) {
    const std::size_t baseline = all.size();
    for (const RunGroup& group : groups) {
      std::vector<double> train;
      std::vector<double> wall;
      for (const RunRecord& run : group.runs) {
        if (const auto point = detail::first_reaching(run.curves.at(goal.metric), threshold,
                                                      detail::lower_is_better(goal))) {
          train.push_back(point->time.train_seconds);
          wall.push_back(point->time.wall_seconds);
        }
      }
      Arrival& arrival = all.emplace_back(Arrival{&group, threshold, std::ssize(train),
                                                  median(train, group.runs.size()),
                                                  median(wall, group.runs.size())});
      if (train.empty()) continue;
      arrival.soonest = *std::min_element(train.begin(), train.end());
      arrival.latest = *std::max_element(train.begin(), train.end());
      if (all[baseline].train_seconds && arrival.train_seconds > 0)
        arrival.speed_up = *all[baseline].train_seconds / *arrival.train_seconds;
      if (arrival.wall_seconds && price > 0) arrival.cost = *arrival.wall_seconds / 3600 * price;
    }
  }
  return all;
}

}  // namespace stretto::cli
