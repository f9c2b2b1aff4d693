// A table's columns by name, and its cells as numbers.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "base/from_chars.h"
#include "data/tables/cells.h"
#include "data/text_file.h"

namespace stretto {
namespace {

using detail::comparable_name;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Drops one mark between thousands from the front of `text`.
bool take_group_mark(std::string_view& text, char decimal) {
  for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F"}) {
    const std::string_view rest = text.substr(std::min(mark.size(), text.size()));
    if (!text.starts_with(mark) ||
        std::find_if_not(rest.begin(), rest.end(), is_digit) - rest.begin() != 3)
      continue;
    text = rest;
    return true;
  }
  return false;
}

// Reads a number written with this decimal mark, and perhaps with its thousands in groups.
std::optional<double> parse_with(std::string_view text, char decimal) {
  if (text.size() > 2 && text.front() == '"' && text.back() == '"')
    text = text.substr(1, text.size() - 2);
  std::string plain;
  for (const std::string_view sign : {"+", "-", "\u2212"}) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    plain = sign == "+" ? "" : "-";
    break;
  }
  if (text.empty() || (!is_digit(text[0]) && text[0] != decimal)) return std::nullopt;
  const auto leading = std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
  const bool may_have_groups = leading >= 1 && leading <= 3 && text[0] != '0';
  do {
    for (; !text.empty() && is_digit(text[0]); text.remove_prefix(1)) plain += text[0];
  } while (may_have_groups && take_group_mark(text, decimal));
  if (text.find(decimal == '.' ? ',' : '.') != std::string_view::npos) return std::nullopt;
  for (const char letter : text) plain += letter == decimal ? '.' : letter;

  double value = 0;
  const auto [end, error] =
      stretto::detail::from_chars(plain.data(), plain.data() + plain.size(), value);
  return error == std::errc() && end == plain.data() + plain.size() ? std::optional(value)
                                                                    : std::nullopt;
}

}  // namespace

char detail::evident_decimal(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return 0;
  const bool with_dot = parse_with(cell, '.').has_value();
  if (with_dot == parse_with(cell, ',').has_value()) return 0;
  return with_dot ? '.' : ',';
}

bool detail::is_amount(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  for (const std::string_view sign : {"$", "€", "£", "¥", "₹", "%"}) {
    if (cell.starts_with(sign)) cell.remove_prefix(sign.size());
    if (cell.ends_with(sign)) cell.remove_suffix(sign.size());
  }
  cell = trimmed(cell);
  const std::size_t space = cell.rfind(' ');
  const bool has_unit =
      space != std::string_view::npos && cell.size() - space <= 4 && !is_digit(cell.back());
  if (has_unit) cell = cell.substr(0, space);
  return parse_with(cell, '.') || parse_with(cell, ',');
}

std::optional<std::string> detail::whole_number_name(const data::Table& table,
                                                     const std::string& cell) {
  const std::optional<double> number = table.parse_number(cell);
  if (!number || *number != std::floor(*number) || std::abs(*number) >= 0x1p53) return std::nullopt;
  const std::size_t first = cell.find_first_of("0123456789");
  // NumPy writes 7 as 7.000e+00, with a point. A code such as 7e2 has none.
  const bool is_code = (cell[first] == '0' && is_digit(cell[first + 1])) ||
                       (cell.find_first_of("eE") != std::string::npos &&
                        cell.find_first_of(".,") == std::string::npos);
  if (is_code) return std::nullopt;
  return std::to_string(static_cast<std::int64_t>(*number));
}

std::vector<std::size_t> detail::positions_of(const data::Table& table,
                                              const std::vector<std::string>& names) {
  std::unordered_multimap<std::string, std::size_t> by_name;
  for (std::size_t i = 0; !names.empty() && i < table.columns.size(); ++i)
    by_name.emplace(comparable_name(table.columns[i]), i);
  std::vector<std::size_t> positions;
  positions.reserve(names.size());
  for (const std::string& name : names) {
    const auto [first, last] = by_name.equal_range(comparable_name(name));
    positions.push_back(first != last && std::next(first) == last ? first->second
                                                                  : table.column(name));
  }
  return positions;
}

detail::NameIndex::NameIndex(const std::vector<std::string>& names, bool ignores_case)
    : ignores_case_(ignores_case) {
  const data::Table any_decimal;
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    exact_.emplace(names[i], i);
    std::string loose = loose_form(any_decimal, names[i]);
    if (loose == names[i]) continue;
    if (const auto [entry, is_new] = loose_.emplace(std::move(loose), i); !is_new)
      entry->second = -1;
  }
}

std::string detail::NameIndex::loose_form(const data::Table& table, const std::string& cell) const {
  const std::optional<double> number = table.parse_number(cell);
  if (number && std::abs(*number) < 0x1p53) return formatted("{}", *number + 0.0);
  return ignores_case_ ? lowercase(std::string_view(cell).substr(0, cell.find_last_not_of('.') + 1))
                       : cell;
}

std::int64_t detail::NameIndex::find(const data::Table& table, const std::string& cell) const {
  if (const auto known = exact_.find(cell); known != exact_.end()) return known->second;
  const std::string loose = loose_form(table, cell);
  if (const auto known = exact_.find(loose); known != exact_.end()) return known->second;
  const auto known = loose_.find(loose);
  return known != loose_.end() ? known->second : -1;
}

namespace data {

std::size_t Table::column(const std::string& name) const {
  std::vector<std::size_t> matches;
  for (const bool exactly : {true, false}) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (exactly ? columns[i] == name : comparable_name(columns[i]) == comparable_name(name))
        matches.push_back(i);
    }
    if (matches.size() == 1) return matches[0];
    if (matches.size() > 1)
      fail<FileError>("'{}' has {} columns named '{}'. Rename all but one.", source, matches.size(),
                      name);
  }
  fail<FileError>("'{}' has no column '{}'. Its columns are: {}.", source, name,
                  some_of(columns, 40));
}

bool Table::is_missing(const std::string& cell) {
  constexpr std::array<std::string_view, 7> kWords = {"na",   "n/a",  "#n/a", "nan",
                                                      "null", "none", "?"};
  return cell.empty() ||
         (cell.size() <= 4 && !is_digit(cell.back()) &&
          std::find(kWords.begin(), kWords.end(), comparable_name(cell)) != kWords.end());
}

std::optional<double> Table::parse_number(const std::string& cell) const {
  // Nearly all numbers are plain, and need no copy.
  if (!cell.empty() && is_digit(cell.back()) &&
      (decimal == '.' || cell.find('.') == std::string::npos)) {
    double value = 0;
    const auto [end, error] =
        stretto::detail::from_chars(cell.data(), cell.data() + cell.size(), value);
    if (error == std::errc() && end == cell.data() + cell.size()) return value;
  }
  if (decimal != 0) return parse_with(cell, decimal);
  const auto with_dot = parse_with(cell, '.');
  const auto with_comma = parse_with(cell, ',');
  if (with_dot && with_comma && with_dot != with_comma) return std::nullopt;
  return with_dot ? with_dot : with_comma;
}

double Table::number(const Row& row, std::size_t column) const {
  const std::string& cell = row.cells[column];
  if (const auto value = parse_number(cell)) {
    if (std::abs(*value) > std::numeric_limits<float>::max())
      refuse(row, column, formatted("{} is too large for f32. Rescale the column.", cell));
    return *value;
  }
  if (parse_with(cell, '.') || parse_with(cell, ','))
    refuse(row, column,
           formatted("it isn't clear which mark in '{}' is the decimal one. Use one throughout, "
                     "and set decimal to '.' or ','.",
                     cell));
  refuse(row, column,
         formatted("'{}' is not a number. {}, or leave this column out with exclude.", cell,
                   detail::is_amount(cell) ? "Save it without its unit"
                                           : "Correct it, add it to missing_values"));
}

void Table::refuse(const Row& row, std::size_t column, const std::string& problem) const {
  fail<FileError>("'{}', line {}, column '{}': {}", source, row.line, columns[column], problem);
}

Table make_table(std::vector<std::string> columns, const std::vector<std::vector<double>>& rows) {
  Table table{.source = "the table", .columns = std::move(columns), .decimal = '.'};
  for (const std::vector<double>& values : rows) {
    Table::Row row{std::ssize(table.rows) + 1};
    if (values.size() != table.columns.size())
      fail<ShapeError>("make_table: row {} has {} values for {} columns.", row.line, values.size(),
                       table.columns.size());
    for (const double value : values)
      row.cells.push_back(std::isnan(value) ? "" : formatted("{}", value));
    row.text = join(row.cells, ",");
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace data
}  // namespace stretto
