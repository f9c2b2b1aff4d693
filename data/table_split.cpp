#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "stretto/data/table_encoder.h"

namespace stretto::data {
namespace {

template <class IsHeldOut>
TableSplit split_rows(Table table, IsHeldOut is_held_out) {
  std::vector<Table::Row> rows = std::exchange(table.rows, {});
  TableSplit split{table, table};
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    (is_held_out(i) ? split.held_out : split.train).rows.push_back(std::move(rows[i]));
  return split;
}

// At least one row, unless the fraction is zero.
int64_t held_out_count(const Table& table, double fraction) {
  if (!(fraction >= 0 && fraction < 1))
    fail<ValueError>("the fraction to hold out must be at least 0 and below 1; got {}.", fraction);
  return fraction == 0 ? 0
                       : std::max<int64_t>(
                             std::llround(fraction * static_cast<double>(table.rows.size())), 1);
}

}  // namespace

TableSplit hold_out_fraction(Table table, double fraction) {
  const int64_t count = held_out_count(table, fraction);
  const std::vector<int64_t> order =
      RandomStream(mix_key(0, "held out")).permutation(std::ssize(table.rows));
  return split_rows(std::move(table), [&](int64_t row) { return order[row] < count; });
}

TableSplit hold_out_tail(Table table, double fraction) {
  const int64_t first = std::ssize(table.rows) - held_out_count(table, fraction);
  return split_rows(std::move(table), [&](int64_t row) { return row >= first; });
}

TableSplit hold_out_every(Table table, int64_t period) {
  if (period < 2)
    fail<ValueError>("to hold out every so many rows, that number must be at least 2; got {}.",
                     period);
  return split_rows(std::move(table), [&](int64_t row) { return row % period == period - 1; });
}

}  // namespace stretto::data
