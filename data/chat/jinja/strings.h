// Python's functions of text, on UTF-8.
#pragma once

#include "data/chat/jinja/value.h"

namespace stretto::jinja {

constexpr std::size_t kNowhere = std::string_view::npos;

std::vector<std::string_view> characters(std::string_view text);
// In linear time, whatever the two are.
std::size_t find_text(std::string_view text, std::string_view part, std::size_t from = 0);

// `letters` is a string of those to take off, or nothing for white space.
std::string_view strip_front(std::string_view text, const Value& letters = {});
std::string_view strip_back(std::string_view text, const Value& letters = {});
// At `separator`, or at runs of white space. A negative `most_cuts` is no limit.
Values split(std::string_view text, const Value& separator, std::int64_t most_cuts);
std::string replace(std::string_view text, std::string_view old, std::string_view fresh,
                    std::int64_t most);

// Only ASCII letters change.
enum class Case : std::uint8_t { lower, upper, capitalized, title };
std::string in_case(std::string text, Case wanted);

std::string python_quoted(std::string_view text);

// The arguments of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  Value indent, separators;
  bool sort_keys = false;
};
std::string dumps(const Value& value, const JsonStyle& style);

}  // namespace stretto::jinja
