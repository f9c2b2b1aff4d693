// A table's columns by name, and its cells as numbers.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/format.h"
#include "data/table_text.h"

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
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  return error == std::errc() && end == plain.data() + plain.size() ? std::optional(value)
                                                                    : std::nullopt;
}

// The mark that the table's own numbers prove. If they prove both, each cell must speak for itself.
char decimal_of(const data::Table& table) {
  char found = 0;
  for (const data::Table::Row& row : table.rows) {
    for (const std::string& cell : row.cells) {
      const char mark = detail::evident_decimal(cell);
      if (mark != 0 && found != 0 && mark != found) return 0;
      if (mark != 0) found = mark;
    }
  }
  return found;
}

}  // namespace

char detail::evident_decimal(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return 0;
  const bool with_dot = parse_with(cell, '.').has_value();
  if (with_dot == parse_with(cell, ',').has_value()) return 0;
  return with_dot ? '.' : ',';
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
  fail<FileError>("'{}' has no column '{}'. Its columns are: {}.", source, name, join(columns));
}

bool Table::is_missing(const std::string& cell) {
  constexpr std::array<std::string_view, 7> kWords = {"na",   "n/a",  "#n/a", "nan",
                                                      "null", "none", "?"};
  return cell.empty() ||
         (cell.size() <= 4 && !is_digit(cell.back()) &&
          std::find(kWords.begin(), kWords.end(), comparable_name(cell)) != kWords.end());
}

std::optional<double> Table::parse_number(const std::string& cell) const {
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
         formatted(
             "'{}' is not a number. Correct it, or leave this column out by listing the features.",
             cell));
}

void Table::refuse(const Row& row, std::size_t column, const std::string& problem) const {
  fail<FileError>("'{}', line {}, column '{}': {}", source, row.line, columns[column], problem);
}

Table read_table(const std::string& path, const TableFormat& format,
                 const std::vector<std::string>& expected_columns) {
  if (format.decimal != 0 && format.decimal != '.' && format.decimal != ',')
    fail<ValueError>("decimal must be '.' or ','; got '{}'.", format.decimal);
  const std::string text = detail::read_text(path);
  const std::size_t first = text.find_first_not_of(" \t\n");
  const bool is_json = first != std::string::npos && text[first] == '{';
  Table table = is_json ? detail::parse_json_lines(path, text)
                        : detail::parse_delimited(path, text, format, expected_columns);
  if (table.rows.empty()) fail<FileError>("'{}' has no rows of data.", path);
  if (format.decimal != 0) table.decimal = format.decimal;
  if (table.decimal == 0) table.decimal = decimal_of(table);
  return table;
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
