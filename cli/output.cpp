#include "cli/output.h"

#include <cstdio>

#include "base/format.h"
#include "base/json.h"

namespace stretto::cli {
namespace {

using detail::dump_json;
using detail::Json;

std::string plain_text(const Field& field) {
  return std::visit(
      []<class Value>(const Value& value) {
        if constexpr (std::is_null_pointer_v<Value>) return std::string("(required)");
        else if constexpr (requires { value.data(); } && !std::is_same_v<Value, std::string>)
          return dump_json(Json(value));
        else if constexpr (std::is_floating_point_v<Value>) return formatted("{:.6g}", value);
        else return escaped_controls(formatted("{}", value));
      },
      field.second);
}

}  // namespace

std::string json_line(const Row& fields) {
  std::vector<std::string> members;  // in the fields' own order
  for (const auto& [name, value] : fields)
    members.push_back(json_quoted(name) + ":" +
                      dump_json(std::visit([](const auto& held) { return Json(held); }, value)));
  return "{" + join(members, ",") + "}\n";
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail<WriteError>("cannot write to standard output.");
}

void print_fields(const Row& fields, bool json) {
  if (json) return print(json_line(fields));
  std::vector<Row> rows;
  for (const Field& field : fields) rows.push_back({{"", field.first}, field});
  print_table(rows, false);
}

void print_table(const std::vector<Row>& rows, bool json) {
  if (!json) return print(table_text(rows));
  for (const Row& row : rows) print(json_line(row));
}

Row headings_of(Row row) {
  for (Field& field : row) field.second = field.first;
  return row;
}

std::string table_text(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], plain_text(row[i]).size() + 2);
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      text += formatted("{:<{}}", plain_text(row[i]), i + 1 < row.size() ? widths[i] : 0);
    text += '\n';
  }
  return text;
}

std::string table_text(const TextTable& table) {
  std::vector<Row> rows;
  for (const std::vector<std::string>& cells : table) {
    rows.emplace_back();
    for (const std::string& cell : cells) rows.back().emplace_back("", cell);
  }
  return table_text(rows);
}

}  // namespace stretto::cli
