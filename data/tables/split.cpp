#include "data/tables/split.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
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
