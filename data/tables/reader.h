// Reads a table a row at a time, so that its text is never all in memory.
#pragma once

#include <memory>

#include "data/text_file.h"
#include "stretto/data/table.h"

namespace stretto::detail {

constexpr std::size_t kMaxColumns = 1 << 20;

struct TableRequest {
  data::TableFormat format;
  std::vector<std::string> expected;  // the columns by which the header is recognised
  bool needs_only_expected = false;   // then the other keys of JSON Lines get no columns
};

class TableReader {
 public:
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  virtual ~TableReader() = default;

  // Reuses the memory of `row`. False at the end.
  bool next(data::Table::Row& row);
  // Reads all the rows, which settles the head's columns and its decimal mark. Returns their
  // number.
  std::int64_t survey(const std::function<void(const data::Table::Row&)>& visit = {});
  // Takes the head from a survey of the same table.
  virtual void adopt(const data::Table& surveyed) { head = surveyed; }

  data::Table head;             // all but the rows
  std::int64_t empty_rows = 0;  // skipped between rows of data
  std::int64_t first_empty_line = 0;

 protected:
  enum class Found : std::uint8_t { row, empty_row, end };

  TableReader(LineReader text, const data::TableFormat& format);
  virtual Found read(data::Table::Row& row) = 0;
  // Throws, unless bad rows are to be skipped.
  void refuse_row(std::int64_t line, const std::string& problem);
  // Whether commas can only be delimiters, as in a comma-separated file without quotes.
  virtual bool rules_out_decimal_comma() const = 0;

  LineReader lines;

 private:
  bool skips_bad_;
  bool has_read_a_row_ = false;
  std::int64_t bad_rows_ = 0;
  std::int64_t first_bad_line_ = 0;
};

std::unique_ptr<TableReader> open_delimited(LineReader lines, const TableRequest& request);
std::unique_ptr<TableReader> open_json_lines(LineReader lines, const TableRequest& request);
// Whichever of those two the text is.
std::unique_ptr<TableReader> open_table(LineReader lines, const TableRequest& request);
// One whose head is settled before its first row. A file is surveyed up to any bad row, and a pipe
// by its beginning.
std::unique_ptr<TableReader> open_surveyed(LineReader lines, const TableRequest& request);

// The string that one line of JSON Lines has under a key.
std::string json_line_field(const std::string& path, std::int64_t line, std::string_view text,
                            const std::string& key);

// Rows that can be gone through again and again.
struct Rows {
  using Visit = std::function<void(const data::Table::Row&)>;

  std::shared_ptr<const data::Table> head;  // its own rows don't count
  std::int64_t count = 0;
  std::function<void(const Visit&)> for_each = [](const Visit& /*visit*/) {};

  // Those whose mark has this value.
  Rows where(const std::shared_ptr<const std::vector<bool>>& marks, bool value) const;
};

// The table must outlive the result.
Rows rows_of(const data::Table& table);
// Each pass reads the file again.
Rows rows_in_file(const std::string& path, const TableRequest& request);

}  // namespace stretto::detail
