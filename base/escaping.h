// Users' text, written so that it stays text.
#pragma once

#include <string>
#include <string_view>

namespace stretto::detail {

// For a terminal: each control character but those in `kept` is spelt as \n or \x1b.
std::string escaped_controls(std::string_view text, std::string_view kept = "");
bool is_ascii(std::string_view text);
// A cell of a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front.
std::string csv_cell(const std::string& text);

}  // namespace stretto::detail
