#include "data/tables/dates.h"

#include <chrono>
#include <clocale>
#include <cstring>
#include <ctime>

#include "base/format.h"
#include "data/text_file.h"

namespace stretto::detail {
namespace {

using data::DateOrder;

// strptime with English months, whatever the host program's locale is.
const char* scan_time(const char* text, const char* format, std::tm& fields) {
  static const locale_t english = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = uselocale(english);
  const char* rest = strptime(text, format, &fields);
  uselocale(before);
  return rest;
}

// The part of a day. Fractions of a second and the zone are passed over.
std::optional<double> parse_clock(const char* text) {
  for (const char* format : {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"}) {
    std::tm clock{};
    const char* rest = scan_time(text, format, clock);
    if (rest != nullptr && rest[std::strspn(rest, "0123456789.,:+- ZUTCGM")] == 0)
      return (clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec) / 86400.0;
  }
  return std::nullopt;
}

std::optional<DateCell> parse_as(const std::string& cell,
                                 std::initializer_list<const char*> formats) {
  for (const char* format : formats) {
    std::tm fields{};
    const char* rest = scan_time(cell.c_str(), format, fields);
    if (rest == nullptr || fields.tm_year + 1900 < 1000) continue;
    const auto date =
        std::chrono::year(fields.tm_year + 1900) / (fields.tm_mon + 1) / fields.tm_mday;
    const std::size_t gap = std::strspn(rest, "T ,");
    const std::optional<double> clock = *rest == 0 ? 0
                                        : gap > 0  ? parse_clock(rest + gap)
                                                   : std::nullopt;
    if (date.ok() && clock)
      return DateCell{
          static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) + *clock,
          *clock != 0};
  }
  return std::nullopt;
}

std::optional<DateCell> parse_in_order(const std::string& cell, bool is_day_first) {
  return is_day_first ? parse_as(cell, {"%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"})
                      : parse_as(cell, {"%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"});
}

bool may_be_a_date(const std::string& cell) { return cell.size() >= 6 && cell.size() <= 40; }

}  // namespace

std::optional<DateCell> parse_date(const std::string& cell, DateOrder order) {
  if (!may_be_a_date(cell)) return std::nullopt;
  if (const auto plain = parse_as(
          cell, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%Y",
                 "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%a, %b %d, %Y"}))
    return plain;
  if (order == DateOrder::day_first || order == DateOrder::month_first)
    return parse_in_order(cell, order == DateOrder::day_first);
  std::optional<DateCell> day_first = parse_in_order(cell, true);
  const std::optional<DateCell> month_first = parse_in_order(cell, false);
  if (day_first && month_first) day_first->is_ambiguous = day_first->days != month_first->days;
  return day_first ? day_first : month_first;
}

DateOrder evident_date_order(const std::string& cell) {
  const auto is_separator = [](char letter) { return letter == '/' || letter == '-'; };
  if (!may_be_a_date(cell) || (!is_separator(cell[1]) && !is_separator(cell[2])))
    return DateOrder::unknown;
  const bool is_day_first = parse_in_order(cell, true).has_value();
  if (is_day_first == parse_in_order(cell, false).has_value()) return DateOrder::unknown;
  return is_day_first ? DateOrder::day_first : DateOrder::month_first;
}

DateCell date_in(const data::Table& table, const data::Table::Row& row, std::size_t column,
                 DateOrder usual) {
  const std::string& cell = row.cells[column];
  const std::optional<DateCell> date =
      parse_date(cell, table.date_order != DateOrder::unknown ? table.date_order : usual);
  if (!date)
    table.refuse(
        row, column,
        formatted("'{}' is not a date. Write it as 2024-03-25, or add it to missing_values.",
                  cell));
  if (date->is_ambiguous)
    table.refuse(row, column,
                 formatted("it isn't clear whether '{}' has the day or the month first. Set "
                           "date_order to dmy or mdy.",
                           cell));
  return *date;
}

std::optional<bool> parse_boolean(const data::Table& table, const std::string& cell) {
  if (const std::optional<double> number = table.parse_number(cell))
    return *number == 0 || *number == 1 ? std::optional(*number == 1) : std::nullopt;
  const std::string word = lowercase(cell);
  if (word == "true" || word == "yes" || word == "t" || word == "y") return true;
  if (word == "false" || word == "no" || word == "f" || word == "n") return false;
  return std::nullopt;
}

bool boolean_in(const data::Table& table, const data::Table::Row& row, std::size_t column) {
  const std::optional<bool> value = parse_boolean(table, row.cells[column]);
  if (!value)
    table.refuse(
        row, column,
        formatted("'{}' is none of yes, no, true, false, 1 and 0, which this column holds.",
                  row.cells[column]));
  return *value;
}

}  // namespace stretto::detail
