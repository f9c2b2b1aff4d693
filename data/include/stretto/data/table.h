#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stretto::data {

/// How to read a date such as 01/02/2024.
enum class DateOrder : std::uint8_t { unknown, day_first, month_first, mixed };

/// How a table's file is written. What is left at zero is worked out from the file.
struct TableFormat {
  bool header = true;  ///< If false, the columns are named "0", "1" and so on.
  char delimiter = 0;
  char decimal = 0;       ///< '.' or ','.
  bool skip_bad = false;  ///< Whether a row with too few or too many cells is skipped, and counted.
  DateOrder date_order = DateOrder::unknown;
};

/// Rows of text under named columns.
struct Table {
  struct Row {
    std::int64_t line = 0;  ///< Where it starts in its file, from 1.
    std::string text;       ///< As the file has it.
    std::vector<std::string> cells;
  };

  std::string source;  ///< What errors call it: usually the file's path.
  std::vector<std::string> columns;
  std::vector<Row> rows;
  char decimal = 0;                           ///< Zero if nothing in the table shows which it is.
  DateOrder date_order = DateOrder::unknown;  ///< As given, or as its dates show.

  /// The position of a column. Case doesn't count, nor do spaces, '_' and '-' between words.
  std::size_t column(const std::string& name) const;
  /// Whether a cell is empty, or is NA, N/A, #N/A, NaN, null, None or "?" in any case.
  static bool is_missing(const std::string& cell);
  /// A cell's value, if it is a number written in this table's way.
  std::optional<double> parse_number(const std::string& cell) const;
  /// The same, but it throws with the file, line and column if it isn't.
  double number(const Row& row, std::size_t column) const;
  /// Throws FileError: "'FILE', line N, column 'NAME': " and then `problem`.
  [[noreturn]] void refuse(const Row& row, std::size_t column, const std::string& problem) const;
};

/// Reads CSV, TSV or JSON Lines, gzipped or not, in UTF-8, UTF-16 or Windows-1252. Blank rows are
/// skipped, and so is whatever stands above the header: the row with most of `expected_columns`.
Table read_table(const std::string& path, const TableFormat& format = {},
                 const std::vector<std::string>& expected_columns = {});

/// A table of numbers that are already in memory. NaN is a missing value.
Table make_table(std::vector<std::string> columns, const std::vector<std::vector<double>>& rows);

}  // namespace stretto::data
