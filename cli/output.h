#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace stretto::cli {

using Field =
    std::pair<std::string, std::variant<std::nullptr_t, bool, std::int64_t, double, std::string,
                                        std::vector<double>, std::vector<std::int64_t>>>;
using Row = std::vector<Field>;

// Writes to standard output, and throws if that fails.
void print(const std::string& text);
// With each control character but those in `kept` spelt as \n or \x1b, so that it stays text.
std::string escaped_controls(std::string_view text, std::string_view kept = "");
// A cell of a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front.
std::string csv_cell(const std::string& text);
// One JSON object on a line, or a line for each field.
void print_fields(const Row& fields, bool json);
std::string json_line(const Row& fields);
// One JSON object for each row, or the values in columns.
void print_table(const std::vector<Row>& rows, bool json);
std::string table_text(const std::vector<Row>& rows);
// A row that holds another's names.
Row headings_of(Row row);

}  // namespace stretto::cli
