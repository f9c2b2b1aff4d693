// CSV and its kin: which delimiter, where the header is, and the cells.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/format.h"
#include "data/tables/reader.h"

namespace stretto::detail {
namespace {

using data::Table;

struct Dialect {
  char delimiter;
  bool has_quotes;
};

// In tab-separated files a quote is usually an ordinary character, and may never be closed.
Dialect dialect_of(std::string_view text, char delimiter) {
  const std::string_view first_line = text.substr(0, text.find('\n'));
  return {delimiter, delimiter != '\t' || (first_line.starts_with('"') &&
                                           first_line.find("\"\t\"") != std::string_view::npos)};
}

// Cuts one row into its cells, and takes further lines while a quote is open.
class CellSplitter {
 public:
  CellSplitter(LineReader& lines, Dialect dialect, Table::Row& row)
      : lines_(lines), dialect_(dialect), row_(row), text_(row.text) {}

  // False if a quote isn't closed as it should be.
  bool split() {
    std::size_t count = 0;
    do {
      if (count == kMaxColumns)
        fail<FileError>("'{}', line {}: this row has over {} cells, which is the limit.",
                        lines_.path, row_.line, kMaxColumns);
      if (count == row_.cells.size()) row_.cells.emplace_back();
      read_cell(row_.cells[count++]);
    } while (at_++ < text_.size());
    row_.cells.resize(count);
    return is_sound_;
  }

 private:
  std::string_view read_plain() {
    const std::size_t start = at_;
    while (at_ < text_.size() && text_[at_] != dialect_.delimiter) ++at_;
    return trimmed({text_.data() + start, at_ - start});
  }

  void read_cell(std::string& cell) {
    std::size_t first = at_;
    while (text_[first] == ' ') ++first;
    if (!dialect_.has_quotes || text_[first] != '"') {
      cell = read_plain();
      return;
    }
    const std::size_t last = closing_quote(first + 1);
    at_ = std::min(last + 1, text_.size());
    is_sound_ &= last < text_.size() && read_plain().empty();
    cell.clear();
    if (!is_sound_) return;
    const std::string_view inside = trimmed({text_.data() + first + 1, last - first - 1});
    for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) cell += inside[i];
  }

  // The text's size if there is none.
  std::size_t closing_quote(std::size_t from) {
    for (;;) {
      const std::size_t quote = text_.find('"', from);
      if (quote != std::string::npos && text_[quote + 1] != '"') return quote;
      from = quote != std::string::npos ? quote + 2 : text_.size();
      if (quote != std::string::npos) continue;
      const std::optional<std::string_view> more = lines_.next();
      if (!more) return text_.size();
      require_short_line(text_.append("\n").append(*more), lines_.path, row_.line);
    }
  }

  LineReader& lines_;
  Dialect dialect_;
  Table::Row& row_;
  std::string& text_;
  std::size_t at_ = 0;
  bool is_sound_ = true;
};

bool take_line(LineReader& lines, Table::Row& row) {
  const std::optional<std::string_view> text = lines.next();
  if (text) row.text = *text;
  row.line = lines.line;
  return text.has_value();
}

bool is_empty_row(const Table::Row& row) {
  return std::ranges::all_of(row.cells, &std::string::empty);
}

// Calls `visit` on the first rows that aren't empty, up to any bad quote.
template <class Visit>
void sample_rows(const std::string& path, std::string_view text, char delimiter, Visit visit) {
  constexpr int kRowsToSample = 50;
  const Dialect dialect = dialect_of(text, delimiter);
  LineReader lines(path, std::string(text));
  Table::Row row;
  for (int count = 0; count < kRowsToSample && take_line(lines, row);) {
    const bool is_sound = CellSplitter(lines, dialect, row).split();
    if (!is_sound) return;
    if (is_empty_row(row)) continue;
    visit(row);
    ++count;
  }
}

// The one that cuts most of the first rows into one number of cells. The comma loses ties, since
// it may be a decimal mark.
char likely_delimiter(const std::string& path, std::string_view text) {
  char best = ',';
  std::size_t best_rows = 0;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    std::map<std::size_t, std::size_t> rows_by_width;
    sample_rows(path, text, delimiter, [&](const Table::Row& row) {
      if (row.cells.size() == 1 || ++rows_by_width[row.cells.size()] <= best_rows) return;
      best = delimiter;
      best_rows = rows_by_width[row.cells.size()];
    });
  }
  return best;
}

// That of the first row with most of the expected names or, failing that, with most cells filled.
std::int64_t header_line(const std::string& path, std::string_view text, char delimiter,
                         const std::vector<std::string>& expected) {
  std::int64_t best = 0;
  std::pair<std::ptrdiff_t, std::ptrdiff_t> best_score;
  sample_rows(path, text, delimiter, [&](const Table::Row& row) {
    std::unordered_set<std::string> names;
    for (const std::string& cell : row.cells) names.insert(comparable_name(cell));
    const auto is_there = [&](const std::string& name) {
      return names.contains(comparable_name(name));
    };
    const std::pair score{std::ranges::count_if(expected, is_there),
                          std::ssize(row.cells) - std::ranges::count(row.cells, "")};
    if (score <= best_score) return;
    best = row.line;
    best_score = score;
  });
  return best;
}

class DelimitedReader final : public TableReader {
 public:
  DelimitedReader(LineReader text, const TableRequest& request)
      : TableReader(std::move(text), request.format) {
    const std::string_view start = lines.peek();
    const char given = request.format.delimiter;
    dialect_ = dialect_of(start, given != 0 ? given : likely_delimiter(head.source, start));
    if (!request.format.header) {
      // A line of one cell above wider rows is a title.
      sample_rows(head.source, start, dialect_.delimiter, [&](const Table::Row& row) {
        if (first_line_ == 0 && row.cells.size() > 1) first_line_ = row.line;
      });
      return;
    }
    const std::int64_t line = header_line(head.source, start, dialect_.delimiter, request.expected);
    Table::Row row;
    while (split_next(row) && (row.line < line || is_empty_row(row))) {
    }
    head.columns = row.cells;
  }

 private:
  bool split_next(Table::Row& row) {
    if (!take_line(lines, row)) return false;
    has_seen_quotes_ = has_seen_quotes_ || row.text.find('"') != std::string::npos;
    if (CellSplitter(lines, dialect_, row).split()) return true;
    // An open quote swallows the rows after it, so this one is never skipped.
    fail<FileError>(
        "'{}', line {}: a quoted cell starts here and doesn't end at its closing quote. Inside a "
        "cell, write a quote twice.",
        head.source, row.line);
  }

  Found read(Table::Row& row) override {
    while (split_next(row)) {
      if (is_empty_row(row)) return Found::empty_row;
      const bool needs_names = head.columns.empty();
      if (row.line < first_line_) continue;
      while (needs_names && head.columns.size() < row.cells.size())
        head.columns.push_back(std::to_string(head.columns.size()));
      if (fit_to_columns(row)) return Found::row;
    }
    return Found::end;
  }

  bool fit_to_columns(Table::Row& row) {
    const std::size_t width = head.columns.size();
    while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
    // A column with no name, after a last delimiter in the header, may be left off.
    while (row.cells.size() < width && head.columns[row.cells.size()].empty())
      row.cells.emplace_back();
    if (row.cells.size() == width) return true;
    refuse_row(
        row.line,
        formatted(
            "this row has {} cell(s), and the table {} columns. {}", row.cells.size(), width,
            row.cells.size() < width
                ? "Remove notes and totals, and check that the file isn't cut short."
                : formatted("Put quotes around any cell with a '{}' in it.", dialect_.delimiter)));
    return false;
  }

  bool rules_out_decimal_comma() const override {
    return dialect_.delimiter == ',' && !has_seen_quotes_;
  }

  Dialect dialect_{};
  std::int64_t first_line_ = 0;
  bool has_seen_quotes_ = false;
};

}  // namespace

std::unique_ptr<TableReader> open_delimited(LineReader lines, const TableRequest& request) {
  return std::make_unique<DelimitedReader>(std::move(lines), request);
}

}  // namespace stretto::detail
