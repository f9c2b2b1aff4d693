#include "data/chat/records.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "data/tables/reader.h"

namespace stretto::detail {
namespace {

// Finds where each value begins and ends, since the JSON parser can't say which line one is on.
class JsonValues {
 public:
  JsonValues(const std::string& path, std::string_view text) : path_(path), rest_(text) {}

  std::int64_t line() const { return line_; }

  // The next character that is neither a space nor a comma, or 0 at the end.
  char peek() {
    while (true) {
      advance(rest_.find_first_not_of(" \t\n,"));
      const std::string_view start = rest_.substr(0, 3);
      if (start.empty()) return 0;
      const std::string_view padding = start.starts_with("\u00A0") ? start.substr(0, 2) : start;
      if (start[0] != '\x1A' && !trimmed(padding).empty()) return start[0];
      advance(padding.size());
    }
  }

  void advance(std::size_t size) {
    const std::string_view passed = rest_.substr(0, size);
    line_ += std::ranges::count(passed, '\n');
    rest_.remove_prefix(passed.size());
  }

  Setting take() {
    const std::size_t size = size_of_value();
    try {
      Setting value = parse_json_in_order(rest_.substr(0, size));
      advance(size);
      return value;
    } catch (const ValueError& error) {
      fail<FileError>("'{}', in the row that starts on line {}: {}", path_, line_, error.what());
    }
  }

 private:
  std::size_t size_of_value() const {
    std::int64_t depth = 0;
    bool is_quoted = false;
    for (std::size_t i = 0; i < rest_.size(); ++i) {
      const char letter = rest_[i];
      if (letter == '\n' && (is_quoted || depth == 0)) return i;
      if (letter == '"') is_quoted = !is_quoted;
      else if (is_quoted) i += letter == '\\' ? 1 : 0;
      else if (letter == '[' || letter == '{') ++depth;
      else if ((letter == ']' || letter == '}') && --depth <= 0) return i + 1;
    }
    return rest_.size();
  }

  const std::string& path_;
  std::string_view rest_;
  std::int64_t line_ = 1;
};

// Steps inside the list that comes next, if it is one of records.
bool enter_list_of_records(JsonValues& values, bool (*is_part)(const Setting&)) {
  if (values.peek() != '[') return false;
  JsonValues inside = values;
  inside.advance(1);
  if (inside.peek() != ']' && is_part(inside.take())) return false;
  values.advance(1);
  return true;
}

void read_json_records(const std::string& path, std::string_view text,
                       bool (*is_part)(const Setting&), const RecordSink& sink) {
  JsonValues values(path, text);
  const auto take_record = [&] {
    const std::int64_t line = values.line();
    sink(values.take(), line);
  };
  while (values.peek() != 0) {
    if (!enter_list_of_records(values, is_part)) {
      take_record();
      continue;
    }
    while (values.peek() != ']') {
      if (values.peek() == 0)
        fail<FileError>("'{}' is cut short: its list is still open at line {}.", path,
                        values.line());
      take_record();
    }
    values.advance(1);
  }
}

}  // namespace

void read_records(const std::string& path, const std::vector<std::string>& expected_columns,
                  bool (*is_part)(const Setting&), const RecordSink& sink) {
  const std::string text = read_text(path);
  if (text.starts_with("version https://git-lfs"))
    fail<FileError>("'{}' is a Git LFS pointer, and not the data. Run `git lfs pull`.", path);
  JsonValues start(path, text);
  const char first = start.peek();
  if (first == '{' || first == '[') return read_json_records(path, text, is_part, sink);
  if (first != 0 && (path.ends_with(".json") || path.ends_with(".jsonl")))
    fail<FileError>("'{}', line {}: this is not JSON. Remove any title, comment or code fence.",
                    path, start.line());
  const auto reader = open_delimited(LineReader(path, text), {.expected = expected_columns});
  const data::Table& table = reader->head;
  for (data::Table::Row row; reader->next(row);) {
    Setting record{Setting::Kind::map};
    for (std::size_t i = 0; i < table.columns.size(); ++i)
      record.items.push_back({.kind = Setting::Kind::scalar,
                              .text = row.cells[i],
                              .key = table.columns[i],
                              .is_string = true});
    sink(record, row.line);
  }
}

}  // namespace stretto::detail
