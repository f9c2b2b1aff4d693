#include "data/tables/split.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "data/tables/cells.h"
#include "stretto/data/table_encoder.h"

namespace stretto {
namespace {

data::TableSplit split_rows(data::Table table, const std::vector<bool>& marks) {
  std::vector<data::Table::Row> rows = std::exchange(table.rows, {});
  data::TableSplit split{table, table};
  for (std::size_t i = 0; i < rows.size(); ++i)
    (marks[i] ? split.held_out : split.train).rows.push_back(std::move(rows[i]));
  return split;
}

// At least one row, unless the fraction is zero.
int64_t held_out_count(int64_t rows, double fraction) {
  if (!(fraction >= 0 && fraction < 1))
    fail<ValueError>("the fraction to hold out must be at least 0 and below 1; got {}.", fraction);
  if (fraction == 0 || rows == 0) return 0;
  return std::max<int64_t>(std::llround(fraction * static_cast<double>(rows)), 1);
}

}  // namespace

// A Fisher-Yates shuffle of the marks themselves, which takes a bit for each row.
std::vector<bool> detail::marks_at_random(int64_t rows, double fraction) {
  std::vector<bool> marks(held_out_count(rows, fraction), true);
  marks.resize(rows, false);
  RandomStream draws(mix_key(0, "held out"));
  for (int64_t i = 0; i + 1 < rows; ++i)
    std::vector<bool>::swap(marks[i], marks[draws.integer(i, rows)]);
  return marks;
}

std::vector<std::uint16_t> detail::strata_of(const Rows& rows, const data::TableOptions& options) {
  const std::size_t most =
      options.task == data::Task::regression ? 0 : std::min<int64_t>(rows.count / 2, 10'000);
  const data::Table& table = *rows.head;
  const std::vector<std::size_t> columns = positions_of(table, options.labels());
  std::map<std::string, std::uint16_t> known;
  std::vector<std::uint16_t> strata;
  rows.for_each([&](const data::Table::Row& row) {
    if (known.size() > most) return;
    std::string key;  // the same however a spreadsheet spells it
    for (const std::size_t column : columns) {
      const std::optional<double> number = table.parse_number(row.cells[column]);
      key += (number ? formatted("{}", *number) : lowercase(row.cells[column])) + "\n";
    }
    strata.push_back(known.emplace(key, known.size()).first->second);
  });
  // Where the labels are values, many occur once, and would never be held out.
  std::vector<int64_t> counts(known.size());
  for (const std::uint16_t stratum : strata) ++counts[stratum];
  if (known.size() > most || 20 * std::ranges::count(counts, 1) > std::max<int64_t>(rows.count, 60))
    strata.assign(rows.count, 0);
  return strata;
}

// With the rows in the order of their strata, evenly spaced places are held out. Each row then
// draws one of its stratum's remaining places.
std::vector<bool> detail::marks_by_stratum(const std::vector<std::uint16_t>& strata,
                                           const HoldOut& part) {
  std::vector<std::vector<bool>> places;
  for (const std::uint16_t stratum : strata) {
    if (stratum >= places.size()) places.resize(stratum + 1);
    places[stratum].push_back(false);
  }
  int64_t rows = 0;
  for (const std::vector<bool>& own : places) rows += own.size() > 1 ? std::ssize(own) : 0;
  if (part.folds > rows) fail<ValueError>("{} samples are too few for {} folds.", rows, part.folds);
  const int64_t held = part.folds > 0 ? 0 : held_out_count(rows, part.fraction);
  int64_t place = 0;
  for (std::vector<bool>& own : places) {
    for (std::size_t i = 0; own.size() > 1 && i < own.size(); ++i, ++place)
      own[i] = part.folds > 0 ? place % part.folds == part.fold
                              : (place * held + rows / 2) % rows + held >= rows;
  }
  RandomStream draws(mix_key(0, "held out"));
  std::vector<bool> marks;
  for (const std::uint16_t stratum : strata) {
    std::vector<bool>& left = places[stratum];
    std::vector<bool>::swap(left.back(), left[draws.integer(0, std::ssize(left))]);
    marks.push_back(left.back());
    left.pop_back();
  }
  return marks;
}

std::vector<bool> detail::marks_on_tail(int64_t rows, double fraction) {
  std::vector<bool> marks(rows - held_out_count(rows, fraction), false);
  marks.resize(rows, true);
  return marks;
}

std::vector<bool> detail::marks_on_every(int64_t rows, int64_t period) {
  if (period < 2)
    fail<ValueError>("to hold out every so many rows, that number must be at least 2; got {}.",
                     period);
  std::vector<bool> marks(rows);
  for (int64_t row = period - 1; row < rows; row += period) marks[row] = true;
  return marks;
}

data::TableSplit data::hold_out_fraction(Table table, double fraction) {
  const std::vector<bool> marks = detail::marks_at_random(std::ssize(table.rows), fraction);
  return split_rows(std::move(table), marks);
}

data::TableSplit data::hold_out_tail(Table table, double fraction) {
  const std::vector<bool> marks = detail::marks_on_tail(std::ssize(table.rows), fraction);
  return split_rows(std::move(table), marks);
}

data::TableSplit data::hold_out_every(Table table, int64_t period) {
  const std::vector<bool> marks = detail::marks_on_every(std::ssize(table.rows), period);
  return split_rows(std::move(table), marks);
}

}  // namespace stretto
