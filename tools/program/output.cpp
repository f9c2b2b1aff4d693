#include "tools/program/output.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "kernels/format.h"

namespace stretto::program {
namespace {

using Json = nlohmann::ordered_json;

std::string plain_text(const Field& field) {
  return std::visit(
      []<class Value>(const Value& value) {
        if constexpr (std::is_null_pointer_v<Value>) return std::string("(required)");
        else if constexpr (std::is_same_v<Value, std::vector<double>>) return Json(value).dump();
        else if constexpr (std::is_floating_point_v<Value>) return formatted("{:.6g}", value);
        else return formatted("{}", value);
      },
      field.second);
}

void print_json(const Row& fields) {
  Json object = Json::object();
  for (const Field& field : fields)
    std::visit([&](const auto& value) { object[field.first] = value; }, field.second);
  print(object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    fail<WriteError>("cannot write to standard output.");
}

void print_fields(const Row& fields, bool json) {
  if (json) return print_json(fields);
  std::vector<Row> rows;
  for (const Field& field : fields) rows.push_back({{"", field.first}, field});
  print_table(rows, false);
}

void print_table(const std::vector<Row>& rows, bool json) {
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], plain_text(row[i]).size() + 2);
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += formatted("{:<{}}", plain_text(row[i]), widths[i]);
    if (json) print_json(row);
    else print(line + "\n");
  }
}

}  // namespace stretto::program
