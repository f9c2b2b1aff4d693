#include "recipes/entries/table_windows.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "data/tables/dates.h"

namespace stretto::recipe {

Scalars persistence_scores(const data::TableEncoder& encoder, const detail::Rows& rows) {
  const data::TableOptions& o = encoder.options;
  if (o.horizon == 0 || o.task != data::Task::regression || rows.count < o.window + o.horizon)
    return {};
  const std::size_t label = rows.head->column(o.label);
  std::vector<double> values;
  rows.for_each([&](const data::Table::Row& row) {
    values.push_back(rows.head->parse_number(row.cells[label]).value_or(NAN));
  });
  double squares = 0;
  double distances = 0;
  int64_t count = 0;
  for (; encoder.last_row(count) + o.horizon < std::ssize(values); ++count) {
    const double change =
        values[encoder.last_row(count) + o.horizon] - values[encoder.last_row(count)];
    squares += change * change;
    distances += std::abs(change);
  }
  const double rmse = std::sqrt(squares / static_cast<double>(count));
  return {{"rmse", rmse},
          {"mae", distances / static_cast<double>(count)},
          {"loss", std::pow(rmse / encoder.label_stddev, 2)}};
}

void warn_unless_in_time_order(const data::TableEncoder& encoder, const detail::Rows& rows) {
  const auto dated = std::ranges::find_if(encoder.types, [](data::FeatureType type) {
    return type == data::FeatureType::date || type == data::FeatureType::date_and_time;
  });
  if (encoder.options.window == 0 || dated == encoder.types.end()) return;
  const std::string& name = encoder.options.features[dated - encoder.types.begin()];
  const std::size_t column = rows.head->column(name);
  double latest = -INFINITY;
  int64_t first_line = 0;
  rows.for_each([&](const data::Table::Row& row) {
    const auto date = detail::parse_date(row.cells[column], encoder.date_order);
    if (!date || first_line > 0) return;
    // A sensor may give several rows in a second, but a forecast's rows should each have their
    // time.
    if (date->days < latest || (date->days == latest && encoder.options.horizon > 0))
      first_line = row.line;
    latest = date->days;
  });
  if (first_line > 0)
    notify(
        formatted("'{}', line {}: '{}' doesn't move forward. Windows take the rows as one series, "
                  "oldest first, so sort them, and give each series its own file.",
                  rows.head->source, first_line, name));
}

}  // namespace stretto::recipe
