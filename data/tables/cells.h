// What a table's cells and column names mean.
#pragma once

#include <unordered_map>

#include "stretto/data/table.h"

namespace stretto::detail {

// The decimal mark that a cell proves, or 0 if it is no number or could be read either way.
char evident_decimal(std::string_view cell);
// Whether it is a number with either decimal mark, or an amount such as $12, 5% or 3 kg.
bool is_amount(std::string_view cell);
// A whole number in plain digits, if it is written as 7, 7.0 or 7,0. But 007 and 7e0 are codes.
std::optional<std::string> whole_number_name(const data::Table& table, const std::string& cell);

// `Table::column` for many names at once, in time that is linear in their number.
std::vector<std::size_t> positions_of(const data::Table& table,
                                      const std::vector<std::string>& names);

// Finds a cell among classes, categories or ids. Its own spelling comes first. Failing that, a
// spreadsheet may have saved its number or its case in another way, or a full stop may follow.
class NameIndex {
 public:
  NameIndex(const std::vector<std::string>& names, bool ignores_case);
  // The name's position, or -1.
  std::int64_t find(const data::Table& table, const std::string& cell) const;

 private:
  std::string loose_form(const data::Table& table, const std::string& cell) const;

  bool ignores_case_;
  std::unordered_map<std::string, std::int64_t> exact_;
  std::unordered_map<std::string, std::int64_t> loose_;  // -1 where several names share the form
};

}  // namespace stretto::detail
