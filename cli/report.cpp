#include "base/files.h"
#include "base/format.h"
#include "cli/comparison.h"
#include "cli/output.h"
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

std::string as_text(const TextTable& table) {
  std::vector<Row> rows;
  for (const std::vector<std::string>& cells : table) {
    rows.emplace_back();
    for (const std::string& cell : cells) rows.back().emplace_back("", cell);
  }
  return table_text(rows);
}

}  // namespace

void report(const ReportArguments& arguments) {
  const Comparison comparison(arguments);
  const std::vector<Arrival> arrivals = comparison.arrivals(arguments.price);
  std::vector<std::pair<std::string, TextTable>> tables{
      {"Time to each threshold",
       arrivals_table(arrivals, comparison.goal.metric, arguments.price > 0)}};
  if (!comparison.goal.times.empty())
    tables.emplace_back("Quality after a time", quality_table(comparison));
  tables.emplace_back("Where the time went", time_table(comparison));
  detail::write_file(arguments.output, report_page(comparison, tables));
  if (arguments.json) {
    for (const Arrival& arrival : arrivals)
      print_fields(as_fields(arrival, comparison.goal.metric), true);
  } else {
    for (const auto& [title, table] : tables) print(title + "\n" + as_text(table) + "\n");
  }
  notify(formatted("Wrote {}.", arguments.output));
}

}  // namespace stretto::cli
