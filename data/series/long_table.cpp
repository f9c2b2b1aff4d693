// Series in long form: a table with a row for each step, in any order.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/format.h"
#include "data/series/series.h"
#include "data/tables/cells.h"
#include "data/tables/dates.h"
#include "data/tables/reader.h"

namespace stretto::detail {
namespace {

std::optional<std::size_t> column_if_any(const data::Table& table,
                                         const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(table.columns, comparable_name(name), comparable_name);
    if (found != table.columns.end()) return table.column(name);
  }
  return std::nullopt;
}

struct StepColumns {
  std::size_t id;
  std::optional<std::size_t> time, label;
  std::vector<std::string> channels;

  StepColumns(const data::Table& table, const data::SeriesColumns& names)
      : id(table.column(names.id)),
        time(names.time.empty() ? column_if_any(table, {"time", "timestamp", "date", "step"})
                                : table.column(names.time)),
        label(column_if_any(table, {names.label})),
        channels(names.channels) {
    // Labels under another name would be taken for a channel.
    if (names.channels.empty() && names.label != data::SeriesColumns().label)
      table.column(names.label);
    for (std::size_t i = 0; names.channels.empty() && i < table.columns.size(); ++i) {
      if (i != id && i != time && i != label && !table.columns[i].empty())
        channels.push_back(table.columns[i]);
    }
    if (names.channels.empty()) std::ranges::sort(channels, {}, comparable_name);
    if (channels.empty())
      fail<FileError>("'{}' has no column besides its id, time and label.", table.source);
    for (const std::size_t column : positions_of(table, channels)) {
      if (column == label)
        fail<ValueError>("the label '{}' is a channel too, so the model would see its answer.",
                         names.label);
    }
  }
};

struct SeriesStep {
  double time;
  int64_t line;
  std::vector<float> values;
};

double time_in(const data::Table& table, const data::Table::Row& row, std::size_t column) {
  const std::optional<double> number = table.parse_number(row.cells[column]);
  if (number) return *number;
  // A date is read to the second, and sensors are faster.
  const std::string& cell = row.cells[column];
  const std::size_t mark = cell.find_first_of(".,", std::min(cell.find(':'), cell.size()));
  const std::string digits =
      mark == std::string::npos
          ? ""
          : cell.substr(mark + 1, cell.find_first_not_of("0123456789", mark + 1) - mark - 1);
  const double fraction = data::Table{.decimal = '.'}.parse_number("0." + digits).value_or(0);
  const auto clock =
      cell.find(':') <= 2 ? parse_date("1970-01-01 " + cell, table.date_order) : std::nullopt;
  if (clock) return std::round(clock->days * 86400) + fraction;
  return std::round(date_in(table, row, column, data::DateOrder::unknown).days * 86400) + fraction;
}

Tensor values_in_order(std::vector<SeriesStep>& steps, const std::string& place) {
  std::ranges::stable_sort(steps, {}, &SeriesStep::time);
  if (const auto twin = std::ranges::adjacent_find(steps, {}, &SeriesStep::time);
      twin != steps.end())
    fail<FileError>(
        "{}: lines {} and {} have the same time. Each series needs an id of its own, and each "
        "channel a column.",
        place, twin[0].line, twin[1].line);
  std::vector<std::vector<float>> channels(steps[0].values.size());
  for (const SeriesStep& step : steps) {
    for (std::size_t i = 0; i < channels.size(); ++i) channels[i].push_back(step.values[i]);
  }
  return series_values(std::move(channels), place);
}

}  // namespace

data::SeriesFile read_long_table(const std::string& path, const data::SeriesColumns& columns) {
  TableRequest request{columns.format, columns.channels};
  request.expected.insert(request.expected.end(), {columns.id, columns.label});
  const std::unique_ptr<TableReader> reader = open_surveyed(LineReader(path), request);
  const data::Table& table = reader->head;
  const StepColumns at(table, columns);
  const std::vector<std::size_t> channels = positions_of(table, at.channels);
  data::SeriesFile file{.channels = at.channels, .decimal = table.decimal};
  std::unordered_map<std::string, std::size_t> known;
  std::vector<std::vector<SeriesStep>> steps;
  for (data::Table::Row row; reader->next(row);) {
    if (row.cells[at.id].empty()) table.refuse(row, at.id, "each row needs the id of its series.");
    const std::string id = whole_number_name(table, row.cells[at.id]).value_or(row.cells[at.id]);
    const std::size_t index = known.emplace(id, known.size()).first->second;
    if (index == steps.size()) file.series.push_back({id, row.line});
    steps.resize(known.size());
    SeriesStep& step = steps[index].emplace_back(SeriesStep{
        at.time ? time_in(table, row, *at.time) : static_cast<double>(row.line), row.line});
    for (const std::size_t column : channels) {
      if (!data::Table::is_missing(row.cells[column]) && !table.parse_number(row.cells[column]))
        table.refuse(row, column,
                     formatted("'{}' is not a number. Correct it, or if this is no channel, name "
                               "the label's column with label, or the channels with features.",
                               row.cells[column]));
      step.values.push_back(data::Table::is_missing(row.cells[column])
                                ? NAN
                                : static_cast<float>(table.number(row, column)));
    }
    if (!at.label || row.cells[*at.label].empty()) continue;
    std::string& label = file.series[index].label;
    if (!label.empty() && label != row.cells[*at.label])
      table.refuse(row, *at.label,
                   formatted("the series '{}' had the label '{}', and can have only one. For a "
                             "label on each row, use a table with a window.",
                             id, label));
    label = row.cells[*at.label];
  }
  for (std::size_t i = 0; i < steps.size(); ++i)
    file.series[i].values =
        values_in_order(steps[i], formatted("'{}', the series '{}'", path, file.series[i].name));
  return file;
}

}  // namespace stretto::detail
