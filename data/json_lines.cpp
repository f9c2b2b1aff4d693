// A table with one JSON object on each line. A key that a row lacks is a missing value.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/table_text.h"
#include "kernels/format.h"

namespace stretto::detail {
namespace {

using Json = nlohmann::ordered_json;

Json parse_row(const std::string& path, const data::Table::Row& row) {
  constexpr int kMaxNesting = 32;
  const auto limit_nesting = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxNesting)
      fail<FileError>("'{}', line {}: it is nested more than {} deep.", path, row.line,
                      kMaxNesting);
    return true;
  };
  Json object = Json::parse(row.text, limit_nesting, false);
  if (!object.is_object())
    fail<FileError>(
        "'{}', line {}: this is not one whole JSON object. JSON Lines has one on each line, with "
        "null for a missing value.",
        path, row.line);
  return object;
}

}  // namespace

data::Table parse_json_lines(const std::string& path, std::string_view text) {
  data::Table table{.source = path, .decimal = '.'};
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::size_t length = std::min(text.find('\n'), text.size());
    data::Table::Row row{line, std::string(trimmed(text.substr(0, length)))};
    text.remove_prefix(std::min(length + 1, text.size()));
    if (row.text.empty()) continue;
    const Json object = parse_row(path, row);
    for (const auto& [name, value] : object.items()) {
      const std::size_t column =
          std::find(table.columns.begin(), table.columns.end(), name) - table.columns.begin();
      if (column == table.columns.size()) table.columns.push_back(name);
      row.cells.resize(table.columns.size());
      if (!value.is_null())
        row.cells[column] = value.is_string() ? trimmed(value.get_ref<const std::string&>())
                                              : std::string_view(value.dump());
    }
    table.rows.push_back(std::move(row));
  }
  for (data::Table::Row& row : table.rows) row.cells.resize(table.columns.size());
  return table;
}

}  // namespace stretto::detail
