#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/escaping.h"

namespace stretto::cli {

using detail::csv_cell;
using detail::escaped_controls;

using Field =
    std::pair<std::string, std::variant<std::nullptr_t, bool, std::int64_t, double, std::string,
                                        std::vector<double>, std::vector<std::int64_t>>>;
using Row = std::vector<Field>;
using TextTable = std::vector<std::vector<std::string>>;  // the first row is the headings

// Writes to standard output, and throws if that fails.
void print(const std::string& text);
// One JSON object on a line, or a line for each field.
void print_fields(const Row& fields, bool json);
std::string json_line(const Row& fields);
// One JSON object for each row, or the values in columns.
void print_table(const std::vector<Row>& rows, bool json);
std::string table_text(const std::vector<Row>& rows);
std::string table_text(const TextTable& table);
// A row that holds another's names.
Row headings_of(Row row);

}  // namespace stretto::cli
