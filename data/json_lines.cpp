// A table with one JSON object on each line. A key that a row lacks is a missing value.
#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "data/table_text.h"

namespace stretto::detail {
namespace {

Json parse_row(const std::string& path, const data::Table::Row& row) {
  Json object = try_parse_json(row.text);
  if (!object.is_object())
    fail<FileError>(
        "'{}', line {}: this is not one whole JSON object. JSON Lines has one on each line, with "
        "null for a missing value.",
        path, row.line);
  return object;
}

// A parsed object's keys are sorted, but columns keep the file's order.
void add_new_columns(data::Table& table, const Json& object, const std::string& line) {
  std::multimap<std::size_t, std::string> by_place;
  for (const auto& [name, value] : object.items()) {
    if (std::find(table.columns.begin(), table.columns.end(), name) == table.columns.end())
      by_place.emplace(line.find(json_quoted(name)), name);
  }
  for (const auto& [place, name] : by_place) table.columns.push_back(name);
}

}  // namespace

std::string json_line_field(const std::string& path, const data::Table::Row& row,
                            const std::string& key) {
  Json object = parse_row(path, row);
  if (const auto found = object.find(key); found != object.end() && found->is_string())
    return std::move(found->get_ref<std::string&>());
  std::vector<std::string> keys;
  for (const auto& [name, value] : object.items()) keys.push_back(name);
  fail<FileError>(
      "'{}', line {}: it has no text under '{}'. Put a string there, or set field to one of its "
      "keys: {}.",
      path, row.line, key, join(keys));
}

data::Table parse_json_lines(const std::string& path, std::string_view text) {
  data::Table table{.source = path, .decimal = '.'};
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::size_t length = std::min(text.find('\n'), text.size());
    data::Table::Row row{line, std::string(trimmed(text.substr(0, length)))};
    text.remove_prefix(std::min(length + 1, text.size()));
    if (row.text.empty()) continue;
    const Json object = parse_row(path, row);
    add_new_columns(table, object, row.text);
    row.cells.resize(table.columns.size());
    for (const auto& [name, value] : object.items()) {
      const std::size_t column =
          std::find(table.columns.begin(), table.columns.end(), name) - table.columns.begin();
      if (!value.is_null())
        row.cells[column] = value.is_string() ? trimmed(value.get_ref<const std::string&>())
                                              : std::string_view(dump_json(value));
    }
    table.rows.push_back(std::move(row));
  }
  for (data::Table::Row& row : table.rows) row.cells.resize(table.columns.size());
  return table;
}

}  // namespace stretto::detail
