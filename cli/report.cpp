#include <set>

#include "base/files.h"
#include "base/format.h"
#include "cli/comparison.h"
#include "cli/output.h"
#include "cli/pages/html.h"
#include "cli/scores.h"
#include "cli/sweep.h"
#include "recipes/assessing.h"
#include "stretto/tensor/scope.h"

namespace stretto::cli {
namespace {

std::string seconds(double value) { return formatted("{:.{}f} s", value, value < 10 ? 2 : 1); }

Row as_fields(const Arrival& a, const std::string& metric) {
  const auto number = [](std::optional<double> value) {
    return value ? Field::second_type(*value) : nullptr;
  };
  return {{"run", a.group->name},
          {"metric", metric},
          {"threshold", a.threshold},
          {"seeds", std::ssize(a.group->runs)},
          {"reached", a.reached},
          {"train_s", number(a.train_seconds)},
          {"wall_s", number(a.wall_seconds)},
          {"min_train_s", number(a.soonest)},
          {"max_train_s", number(a.latest)},
          {"speed_up", number(a.speed_up)},
          {"cost", number(a.cost)}};
}

TextTable arrivals_table(const std::vector<Arrival>& arrivals, const std::string& metric,
                         bool has_price) {
  TextTable table{
      {metric, "run", "training", "with evaluation", "speed-up", "seeds", has_price ? "cost" : ""}};
  for (const Arrival& a : arrivals) {
    std::string seeds = formatted("{} of {}", a.reached, a.group->runs.size());
    if (a.reached > 1)
      seeds +=
          formatted(": {} to {}", seconds(a.soonest.value_or(0)), seconds(a.latest.value_or(0)));
    table.push_back({formatted("{:.4g}", a.threshold), a.group->name,
                     a.train_seconds ? seconds(*a.train_seconds) : "not reached",
                     a.wall_seconds ? seconds(*a.wall_seconds) : "-",
                     a.speed_up ? formatted("{:.2f}x", *a.speed_up) : "-", seeds,
                     a.cost      ? formatted("{:.3g}", *a.cost)
                     : has_price ? "-"
                                 : ""});
  }
  return table;
}

TextTable quality_table(const Comparison& comparison) {
  TextTable table{{"after", "run", "of training", "with evaluation"}};
  for (const double time : comparison.goal.times) {
    for (const RunGroup& group : comparison.groups) {
      for (const RunRecord& run : group.runs) {
        const auto value = [&](double Timestamp::* clock) {
          const std::optional<double> found =
              detail::value_after(run.curves.at(comparison.goal.metric), time, clock);
          return found ? formatted("{:.4f}", *found) : "not yet scored";
        };
        table.push_back({seconds(time), run.name, value(&Timestamp::train_seconds),
                         value(&Timestamp::wall_seconds)});
      }
    }
  }
  return table;
}

TextTable time_table(const Comparison& comparison) {
  TextTable table{
      {"run", "last " + comparison.goal.metric, "compute", "communication", "data", "measuring"}};
  for (const RunGroup& group : comparison.groups) {
    for (const RunRecord& run : group.runs) {
      const Timestamp& end = run.end;
      table.push_back({run.name,
                       formatted("{:.4f}", run.curves.at(comparison.goal.metric).back().value),
                       seconds(end.train_seconds - end.communication_seconds - end.data_seconds),
                       seconds(end.communication_seconds), seconds(end.data_seconds),
                       seconds(end.wall_seconds - end.train_seconds)});
    }
  }
  return table;
}

TextTable best_table(const Comparison& comparison) {
  const double sign = detail::lower_is_better(comparison.goal) ? -1 : 1;
  std::set<std::string> differing;
  for (const RunGroup& group : comparison.groups) {
    for (const auto& [key, value] : group.settings) {
      const auto differs = [&, key = key, value = value](const RunGroup& other) {
        return !other.settings.contains(key) || other.settings.at(key) != value;
      };
      if (std::ranges::any_of(comparison.groups, differs)) differing.insert(key);
    }
  }
  TextTable table{{"run", "best " + comparison.goal.metric, "at step", "after"}};
  table[0].insert(table[0].end(), differing.begin(), differing.end());
  for (const RunGroup& group : comparison.groups) {
    for (const RunRecord& run : group.runs) {
      const detail::Measurement best =
          std::ranges::max(run.curves.at(comparison.goal.metric), {},
                           [&](const detail::Measurement& point) { return sign * point.value; });
      table.push_back({run.name, formatted("{:.5g}", best.value), std::to_string(best.time.batch),
                       seconds(best.time.train_seconds)});
      for (const std::string& key : differing)
        table.back().push_back(group.settings.contains(key) ? group.settings.at(key) : "-");
    }
  }
  return table;
}

// A run of an earlier release, or of several ranks, has kept none, so it is evaluated now.
std::optional<detail::Assessment> assessment_of(const recipe::Catalogue& catalogue,
                                                const std::string& folder) {
  if (const std::string path = folder + "/" + detail::kAssessmentFile; detail::is_present(path))
    return Setting{.path = path}.naming_errors(
        [&] { return detail::Assessment::from_json(detail::read_file(path)); });
  try {
    return recipe::assess_run(catalogue, folder, {});
  } catch (const InputError& error) {
    notify(formatted("The page has only the curves, since the run can't be evaluated: {}",
                     error.what()));
    return std::nullopt;
  }
}

}  // namespace

void report(const recipe::Catalogue& catalogue, const ReportArguments& given) {
  ReportArguments arguments = given;
  arguments.runs.clear();
  for (const std::string& folder : given.runs)
    std::ranges::copy(runs_in_sweep(folder), std::back_inserter(arguments.runs));
  const Comparison comparison(arguments);
  const bool is_one = arguments.runs.size() == 1;
  const std::vector<Arrival> arrivals = comparison.arrivals(arguments.price);
  std::vector<std::pair<std::string, TextTable>> tables{
      {is_one ? "Best value" : "Best values, and the settings that differ", best_table(comparison)},
      {"Time to each threshold",
       arrivals_table(arrivals, comparison.goal.metric, arguments.price > 0)}};
  if (!comparison.goal.times.empty())
    tables.emplace_back("Quality after a time", quality_table(comparison));
  tables.emplace_back("Where the time went", time_table(comparison));

  const std::optional<detail::Assessment> assessment =
      is_one ? assessment_of(catalogue, arguments.runs[0]) : std::nullopt;
  std::string body = assessment ? scores_html(*assessment) + html_heading("Curves") : "";
  body += curves_html(comparison, arguments.by.empty() ? is_one && !comparison.has_thresholds
                                                       : arguments.by == "step");
  if (assessment) body += errors_html(*assessment);
  for (const auto& [title, table] : tables) body += html_heading(title) + html_table(table);
  detail::write_file(arguments.output,
                     html_page(is_one ? arguments.runs[0] : "Runs compared", body));

  if (arguments.json) {
    for (const Arrival& arrival : arrivals)
      print_fields(as_fields(arrival, comparison.goal.metric), true);
  } else {
    for (const auto& [title, table] : tables) print(title + "\n" + table_text(table) + "\n");
  }
  notify(formatted("Wrote {}.", arguments.output));
}

}  // namespace stretto::cli
