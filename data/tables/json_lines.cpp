// A table with one JSON object on each line. A key that a row lacks is a missing value.
#include <unordered_map>
#include <unordered_set>

#include "base/format.h"
#include "base/json.h"
#include "data/tables/reader.h"

namespace stretto::detail {
namespace {

constexpr const char* kNotAnObject =
    "this is not one whole JSON object. JSON Lines has one on each line, with null for a missing "
    "value.";

class JsonLinesReader final : public TableReader {
 public:
  JsonLinesReader(LineReader text, const TableRequest& request)
      : TableReader(std::move(text), request.format) {
    if (!request.needs_only_expected) return;
    for (const std::string& name : request.expected) needed_.insert(comparable_name(name));
  }

  void adopt(const data::Table& surveyed) override {
    head = surveyed;
    for (const std::string& name : head.columns) positions_.emplace(name, positions_.size());
    is_settled_ = true;
  }

 private:
  Found read(data::Table::Row& row) override {
    while (const std::optional<std::string_view> text = lines.next()) {
      row.line = lines.line;
      row.text = trimmed(*text);
      if (row.text.empty()) return Found::empty_row;
      const Json object = try_parse_json(row.text);
      if (object.is_object()) {
        fill(row, object);
        return Found::row;
      }
      refuse_row(row.line, kNotAnObject);
    }
    return Found::end;
  }

  void fill(data::Table::Row& row, const Json& object) {
    if (!is_settled_) add_new_columns(object, row.text);
    row.cells.assign(head.columns.size(), {});
    for (const auto& [name, value] : object.items()) {
      const auto column = positions_.find(name);
      if (column == positions_.end() || value.is_null()) continue;
      row.cells[column->second] = value.is_string() ? trimmed(value.get_ref<const std::string&>())
                                                    : std::string_view(dump_json(value));
    }
  }

  // The first row's keys are all kept, so that an error can list them.
  void add_new_columns(const Json& object, const std::string& text) {
    const bool takes_all = needed_.empty() || head.columns.empty();
    const auto is_new = [&](const std::string& name) {
      return !positions_.contains(name) && (takes_all || needed_.contains(comparable_name(name)));
    };
    bool has_new = false;
    for (const auto& [name, value] : object.items()) has_new = has_new || is_new(name);
    if (!has_new) return;
    // An object's keys are sorted, but columns keep the file's order.
    for (const Setting& item : parse_json_in_order(text).items) {
      if (!is_new(item.key)) continue;
      positions_.emplace(item.key, head.columns.size());
      head.columns.push_back(item.key);
    }
  }

  bool rules_out_decimal_comma() const override { return true; }

  std::unordered_set<std::string> needed_;
  std::unordered_map<std::string, std::size_t> positions_;
  bool is_settled_ = false;
};

}  // namespace

std::unique_ptr<TableReader> open_json_lines(LineReader lines, const TableRequest& request) {
  return std::make_unique<JsonLinesReader>(std::move(lines), request);
}

std::string json_line_field(const std::string& path, std::int64_t line, std::string_view text,
                            const std::string& key) {
  Json object = try_parse_json(text);
  if (!object.is_object()) fail<FileError>("'{}', line {}: {}", path, line, kNotAnObject);
  if (const auto found = object.find(key); found != object.end() && found->is_string())
    return std::move(found->get_ref<std::string&>());
  std::vector<std::string> texts;
  std::string advice;
  for (const auto& [name, value] : object.items()) {
    if (value.is_string()) texts.push_back(name);
    if (value.is_array() && !value.empty() && value[0].is_object())
      advice = formatted(" If '{}' is a conversation, set data.name to chat.", name);
  }
  fail<FileError>("'{}', line {}: it has no text under '{}'. Put a string there{}.{}", path, line,
                  key, texts.empty() ? "" : ", or set field to one of its keys: " + some_of(texts),
                  advice);
}

}  // namespace stretto::detail
