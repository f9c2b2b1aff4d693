// CSV and its kin: which delimiter, where the header is, and the cells.
#include <algorithm>
#include <map>

#include "base/format.h"
#include "data/table_text.h"

namespace stretto::detail {
namespace {

using data::Table;

constexpr std::size_t kRowsToSample = 50;

class RowReader {
 public:
  // In tab-separated files a quote is usually an ordinary character, and may never be closed.
  RowReader(std::string_view text, char delimiter, bool has_quotes)
      : text_(text), delimiter_(delimiter), has_quotes_(has_quotes) {}

  // Up to `limit` rows that aren't blank. It stops at a quote that isn't closed as it should be.
  std::vector<Table::Row> read(std::size_t limit) {
    std::vector<Table::Row> rows;
    while (at_ < text_.size() && rows.size() < limit && bad_quote_line == 0) {
      Table::Row row{line_};
      const std::size_t start = at_;
      do row.cells.push_back(read_cell());
      while (at_ < text_.size() && text_[at_] == delimiter_ && ++at_ > 0);
      row.text = text_.substr(start, at_++ - start);
      ++line_;
      if (std::any_of(row.cells.begin(), row.cells.end(),
                      [](const std::string& cell) { return !cell.empty(); }))
        rows.push_back(std::move(row));
    }
    return rows;
  }

  std::int64_t bad_quote_line = 0;

 private:
  std::string_view read_plain() {
    const std::size_t start = at_;
    while (at_ < text_.size() && text_[at_] != delimiter_ && text_[at_] != '\n') ++at_;
    return trimmed(text_.substr(start, at_ - start));
  }

  std::string read_cell() {
    const std::size_t first = text_.find_first_not_of(' ', at_);
    if (!has_quotes_ || first == std::string_view::npos || text_[first] != '"')
      return std::string(read_plain());
    const std::int64_t opened_on = line_;
    std::string cell;
    for (at_ = first + 1; at_ < text_.size(); cell += text_[at_++]) {
      if (text_[at_] == '\n') ++line_;
      if (text_[at_] != '"' || (++at_ < text_.size() && text_[at_] == '"')) continue;
      if (!read_plain().empty()) bad_quote_line = opened_on;
      return std::string(trimmed(cell));
    }
    bad_quote_line = opened_on;
    return cell;
  }

  std::string_view text_;
  char delimiter_;
  bool has_quotes_;
  std::size_t at_ = 0;
  std::int64_t line_ = 1;
};

bool has_quotes(std::string_view text, char delimiter) {
  const std::string_view first_line = text.substr(0, text.find('\n'));
  return delimiter != '\t' ||
         (first_line.starts_with('"') && first_line.find("\"\t\"") != std::string_view::npos);
}

// The one that cuts most of the first rows into one number of cells. The comma loses ties, since
// it may be a decimal mark.
char likely_delimiter(std::string_view text) {
  char best = ',';
  std::size_t best_rows = 0;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    std::map<std::size_t, std::size_t> rows_by_width;
    for (const Table::Row& row :
         RowReader(text, delimiter, has_quotes(text, delimiter)).read(kRowsToSample)) {
      if (row.cells.size() == 1 || ++rows_by_width[row.cells.size()] <= best_rows) continue;
      best = delimiter;
      best_rows = rows_by_width[row.cells.size()];
    }
  }
  return best;
}

// The first row with most of the expected names or, failing that, with most cells filled.
std::size_t header_position(const std::vector<Table::Row>& rows,
                            const std::vector<std::string>& expected) {
  std::size_t best = 0;
  std::pair<std::ptrdiff_t, std::ptrdiff_t> best_score;
  for (std::size_t i = 0; i < std::min(rows.size(), kRowsToSample); ++i) {
    std::vector<std::string> names;
    for (const std::string& cell : rows[i].cells) names.push_back(comparable_name(cell));
    const auto is_there = [&](const std::string& name) {
      return std::find(names.begin(), names.end(), comparable_name(name)) != names.end();
    };
    const std::pair score{std::count_if(expected.begin(), expected.end(), is_there),
                          std::ssize(names) - std::count(names.begin(), names.end(), "")};
    if (score <= best_score) continue;
    best = i;
    best_score = score;
  }
  return best;
}

void fit_to_columns(const Table& table, Table::Row& row, char delimiter) {
  const std::size_t width = table.columns.size();
  while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
  // A column with no name, after a last delimiter in the header, may be left off.
  while (row.cells.size() < width && table.columns[row.cells.size()].empty())
    row.cells.emplace_back();
  if (row.cells.size() == width) return;
  fail<FileError>("'{}', line {}: this row has {} cell(s), and the table {} columns. {}",
                  table.source, row.line, row.cells.size(), width,
                  row.cells.size() < width
                      ? "Remove notes and totals, and check that the file isn't cut short."
                      : formatted("Put quotes around any cell with a '{}' in it.", delimiter));
}

}  // namespace

Table parse_delimited(const std::string& path, std::string_view text,
                      const data::TableFormat& format,
                      const std::vector<std::string>& expected_columns) {
  const char delimiter = format.delimiter != 0 ? format.delimiter : likely_delimiter(text);
  RowReader reader(text, delimiter, has_quotes(text, delimiter));
  Table table{.source = path, .rows = reader.read(text.size())};
  if (reader.bad_quote_line != 0) {
    fail<FileError>(
        "'{}', line {}: a quoted cell starts here and doesn't end at its closing quote. Inside a "
        "cell, write a quote twice.",
        path, reader.bad_quote_line);
  }
  if (table.rows.empty()) return table;
  if (format.header) {
    const auto header = table.rows.begin() +
                        static_cast<std::ptrdiff_t>(header_position(table.rows, expected_columns));
    table.columns = header->cells;
    table.rows.erase(table.rows.begin(), header + 1);
  } else {
    while (table.columns.size() < table.rows[0].cells.size())
      table.columns.push_back(std::to_string(table.columns.size()));
  }
  for (Table::Row& row : table.rows) fit_to_columns(table, row, delimiter);
  // In a plain comma-separated file, a comma outside quotes can't be a decimal mark.
  if (delimiter == ',' && text.find('"') == std::string_view::npos) table.decimal = '.';
  return table;
}

}  // namespace stretto::detail
