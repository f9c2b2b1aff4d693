// Dates and truth values, as people and spreadsheets write them.
#pragma once

#include "stretto/data/table.h"

namespace stretto::detail {

struct DateCell {
  double days;  // since 1970 began, by the clock of the place where it was written
  bool has_time;
  bool is_ambiguous;  // whether day and month could be the other way round
};

std::optional<DateCell> parse_date(const std::string& cell, data::DateOrder order);
// The order that a cell proves, if it does.
data::DateOrder evident_date_order(const std::string& cell);
// Throws, naming the cell, unless it is one certain date. `usual` is for a table that shows no
// order.
DateCell date_in(const data::Table& table, const data::Table::Row& row, std::size_t column,
                 data::DateOrder usual);

// From true, yes, t, y, 1 and their opposites, in any case.
std::optional<bool> parse_boolean(const data::Table& table, const std::string& cell);
bool boolean_in(const data::Table& table, const data::Table::Row& row, std::size_t column);

}  // namespace stretto::detail
