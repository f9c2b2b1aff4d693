#include "data/tables/reader.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "data/tables/cells.h"
#include "data/tables/dates.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

using data::Table;

// The mark that a table's own numbers prove. If they prove both, each cell must speak for itself.
class DecimalEvidence {
 public:
  void add(const Table::Row& row) {
    for (const std::string& cell : row.cells) {
      if (is_mixed_ || agrees(cell)) continue;
      const char mark = evident_decimal(cell);
      is_mixed_ = mark != 0 && found_ != 0 && mark != found_;
      if (mark != 0) found_ = mark;
    }
  }
  char mark() const { return is_mixed_ ? char{0} : found_; }

 private:
  // A quick test: one mark of the kind found can't prove the other.
  bool agrees(const std::string& cell) const {
    int doubts = 0;
    for (const char letter : cell)
      doubts += letter == found_ ? 1 : letter == '.' || letter == ',' ? 2 : 0;
    return doubts < 2;
  }

  char found_ = 0;
  bool is_mixed_ = false;
};

void add_date_evidence(const Table::Row& row, data::DateOrder& found) {
  for (const std::string& cell : row.cells) {
    const data::DateOrder own = evident_date_order(cell);
    if (own != data::DateOrder::unknown && own != found)
      found = found == data::DateOrder::unknown ? own : data::DateOrder::mixed;
  }
}

void require_rows(const std::string& path, std::int64_t count) {
  if (count == 0) fail<FileError>("'{}' has no rows of data.", path);
}

}  // namespace

TableReader::TableReader(LineReader text, const data::TableFormat& format)
    : head{.source = text.path, .decimal = format.decimal, .date_order = format.date_order},
      lines(std::move(text)),
      skips_bad_(format.skip_bad) {
  if (format.decimal != 0 && format.decimal != '.' && format.decimal != ',')
    fail<ValueError>("decimal must be '.' or ','; got '{}'.", format.decimal);
}

bool TableReader::next(Table::Row& row) {
  std::int64_t skipped = 0;
  std::int64_t first_skipped = 0;
  for (Found found = read(row); found != Found::row; found = read(row)) {
    if (found == Found::end) return false;
    if (skipped++ == 0) first_skipped = row.line;
  }
  if (!std::exchange(has_read_a_row_, true)) return true;
  if (empty_rows == 0) first_empty_line = first_skipped;
  empty_rows += skipped;
  return true;
}

void TableReader::refuse_row(std::int64_t line, const std::string& problem) {
  if (!skips_bad_) fail<FileError>("'{}', line {}: {}", head.source, line, problem);
  if (bad_rows_++ == 0) first_bad_line_ = line;
}

std::int64_t TableReader::survey(const Rows::Visit& visit) {
  const bool is_given = head.decimal != 0;
  const bool has_date_order = head.date_order != data::DateOrder::unknown;
  DecimalEvidence evidence;
  std::int64_t count = 0;
  for (Table::Row row; next(row); ++count) {
    if (!is_given) {
      evidence.add(row);
      head.decimal = rules_out_decimal_comma() ? '.' : evidence.mark();
    }
    if (!has_date_order) add_date_evidence(row, head.date_order);
    if (visit) visit(row);
  }
  if (bad_rows_ > 0)
    notify(formatted("Skipped {} broken row(s) of '{}', the first on line {}.", bad_rows_,
                     head.source, first_bad_line_));
  return count;
}

std::unique_ptr<TableReader> open_table(LineReader lines, const TableRequest& request) {
  const std::string_view start = lines.peek();
  const std::size_t first = start.find_first_not_of(" \t\n");
  const bool is_json = first != std::string_view::npos && start[first] == '{';
  if (!is_json && text_extension(lines.path).starts_with(".json") &&
      first != std::string_view::npos && start[first] == '[')
    fail<FileError>(
        "'{}' is one JSON list, and a table has an object on each line. `jq -c '.[]'` converts it.",
        lines.path);
  return (is_json ? open_json_lines : open_delimited)(std::move(lines), request);
}

std::unique_ptr<TableReader> open_surveyed(LineReader lines, const TableRequest& request) {
  const std::string path = lines.path;
  const auto scout = open_table(
      is_pipe(path) ? LineReader(path, std::string(lines.peek())) : LineReader(path), request);
  std::int64_t count = 0;
  try {
    scout->survey([&](const Table::Row& /*row*/) { ++count; });
  } catch (const FileError&) {
    if (count == 0) throw;  // otherwise it comes again, after the good rows
  }
  require_rows(path, count);
  std::unique_ptr<TableReader> reader = open_table(std::move(lines), request);
  reader->adopt(scout->head);
  return reader;
}

Rows Rows::where(const std::shared_ptr<const std::vector<bool>>& marks, bool value) const {
  const std::int64_t chosen = std::count(marks->begin(), marks->end(), value);
  if (chosen == 0) return {head};
  return {head, chosen, [all = for_each, marks, value](const Visit& visit) {
            std::size_t position = 0;
            all([&](const Table::Row& row) {
              if ((*marks)[position++] == value) visit(row);
            });
          }};
}

Rows rows_of(const Table& table) {
  return {{std::shared_ptr<void>(), &table},
          std::ssize(table.rows),
          [&table](const Rows::Visit& visit) {
            for (const Table::Row& row : table.rows) visit(row);
          }};
}

Rows rows_in_file(const std::string& path, const TableRequest& request) {
  if (is_pipe(path))
    fail<FileError>("'{}' is a pipe, and this table is read several times. Save it as a file.",
                    path);
  const auto scout = open_table(LineReader(path), request);
  const std::int64_t count = scout->survey();
  require_rows(path, count);
  const auto head = std::make_shared<const Table>(scout->head);
  return {head, count, [=](const Rows::Visit& visit) {
            const auto reader = open_table(LineReader(path), request);
            reader->adopt(*head);
            std::int64_t left = count;
            for (Table::Row row; reader->next(row) && left-- > 0;) visit(row);
            if (left != 0) fail<FileError>("'{}' changed while it was being read.", path);
          }};
}

}  // namespace stretto::detail

stretto::data::Table stretto::data::read_table(const std::string& path, const TableFormat& format,
                                               const std::vector<std::string>& expected_columns) {
  const auto reader = detail::open_table(detail::LineReader(path), {format, expected_columns});
  std::vector<Table::Row> rows;
  detail::require_rows(path, reader->survey([&](const Table::Row& row) { rows.push_back(row); }));
  Table table = reader->head;
  table.rows = std::move(rows);
  for (Table::Row& row : table.rows) row.cells.resize(table.columns.size());
  return table;
}
