// The steps from a table's file to its cells.
#pragma once

#include <string_view>

#include "stretto/data/table.h"

namespace stretto::detail {

// A text file as UTF-8 with "\n" between its lines, whatever it was saved as.
std::string read_text(const std::string& path);
std::vector<std::string> read_lines(const std::string& path);

// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view text);
// The form in which column names are compared.
std::string comparable_name(std::string_view name);

// The decimal mark that a cell proves, or 0 if it is no number or could be read either way.
char evident_decimal(std::string_view cell);

data::Table parse_delimited(const std::string& path, std::string_view text,
                            const data::TableFormat& format,
                            const std::vector<std::string>& expected_columns);
data::Table parse_json_lines(const std::string& path, std::string_view text);
// The string that one line of JSON Lines has under a key.
std::string json_line_field(const std::string& path, const data::Table::Row& row,
                            const std::string& key);

}  // namespace stretto::detail
