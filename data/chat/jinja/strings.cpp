#include "data/chat/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/format.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::jinja {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// As Python's str.isprintable has it.
bool is_printable(char32_t code) {
  if (code < 0x80) return code >= ' ' && code != 0x7F;
  const detail::CharacterKind kind = detail::kind_of(code);
  return kind != detail::CharacterKind::space && kind != detail::CharacterKind::control;
}

std::string_view first_character(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  return text.substr(0, size);
}

std::string_view last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && continues_character(text[start])) --start;
  return text.substr(start);
}

bool is_white(std::string_view letter) {
  constexpr std::string_view kSpaces =
      " \t\n\v\f\r\x1C\x1D\x1E\x1F\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
      "\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F\u3000";
  return kSpaces.find(letter) != kNowhere;
}

bool is_among(std::string_view letter, const Value& letters) {
  if (letters.is_nothing()) return is_white(letter);
  constexpr std::size_t kMostLetters = 256;
  if (letters.text().size() > kMostLetters)
    fail<ValueError>("strip takes at most {} bytes of characters.", kMostLetters);
  return letters.text().find(letter) != kNowhere;
}

std::string json_string(std::string_view text, bool ensure_ascii) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t\b\f";
  std::string quoted = "\"";
  for (const std::string_view letter : characters(text)) {
    const auto lead = static_cast<unsigned char>(letter[0]);
    if (const std::size_t known = kEscaped.find(letter); known != kNowhere) {
      quoted += {'\\', "\"\\nrtbf"[known]};
    } else if (lead < ' ' || (ensure_ascii && lead >= 0x7F && lead < 0xF8)) {
      const std::uint32_t code = detail::from_utf8(letter)[0];
      quoted += code < 0x10000 ? formatted("\\u{:04x}", code)
                               : formatted("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10U),
                                           0xDC00 + (code & 0x3FFU));
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

// `margin` starts each line of an indented value, and is empty if all goes on one line.
void write_json(const Value& value, const JsonStyle& style, const std::string& margin,
                std::string& json) {
  using enum Value::Kind;
  if (value.is(string)) return append(json, json_string(value.text(), style.ensure_ascii));
  if (value.is(none)) return append(json, "null");
  if (value.is_number()) return append(json, in_case(value.repr(), Case::lower));
  if (!value.is(dict) && !value.is(list) && !value.is(tuple)) value.refuse("what JSON can hold");
  const Values& items = value.items();
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  if (style.sort_keys && value.is(dict))
    std::ranges::stable_sort(order, [&](auto a, auto b) { return items[a] < items[b]; });
  const std::string inner = margin.empty() || items.empty() ? "" : margin + style.indent.text();
  append(json, value.is(dict) ? "{" : "[");
  for (const std::size_t i : order) {
    if (i != order[0]) append(json, style.separators.items()[0].text());
    append(json, inner);
    if (value.is(dict)) {
      append(json, json_string(items[i].printed(), style.ensure_ascii));
      append(json, style.separators.items()[1].text());
    }
    write_json(value.is(dict) ? value.values()[i] : items[i], style, inner, json);
  }
  append(json, (items.empty() ? "" : margin) + (value.is(dict) ? "}" : "]"));
}

}  // namespace

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> letters;
  for (; !text.empty(); text.remove_prefix(letters.back().size()))
    letters.push_back(first_character(text));
  return letters;
}

std::size_t find_text(std::string_view text, std::string_view part, std::size_t from) {
  if (part.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : kNowhere;
}

std::string_view strip_front(std::string_view text, const Value& letters) {
  while (!text.empty() && is_among(first_character(text), letters))
    text.remove_prefix(first_character(text).size());
  return text;
}

std::string_view strip_back(std::string_view text, const Value& letters) {
  while (!text.empty() && is_among(last_character(text), letters))
    text.remove_suffix(last_character(text).size());
  return text;
}

Values split(std::string_view text, const Value& separator, std::int64_t most_cuts) {
  const bool at_spaces = separator.is_nothing();
  if (!at_spaces && separator.text().empty()) fail<ValueError>("split's separator is empty.");
  Values parts;
  while (true) {
    if (at_spaces) text = strip_front(text);
    if (at_spaces && text.empty()) return parts;
    std::size_t end = at_spaces ? 0 : find_text(text, separator.text());
    while (at_spaces && end < text.size() && !is_white(first_character(text.substr(end))))
      end += first_character(text.substr(end)).size();
    if (std::ssize(parts) == most_cuts) end = kNowhere;
    parts.push_back(Value::string(text.substr(0, end)));
    if (end == kNowhere || parts.size() > kMaxBytes / 16) return parts;  // no list holds more
    text.remove_prefix(end + (at_spaces ? 0 : separator.text().size()));
  }
}

std::string replace(std::string_view text, std::string_view old, std::string_view fresh,
                    std::int64_t most) {
  if (old.empty()) fail<ValueError>("replacing the empty string is not supported.");
  std::string changed;
  for (std::int64_t count = 0; count != most; ++count) {
    const std::size_t at = find_text(text, old);
    if (at == kNowhere) break;
    append(changed, text.substr(0, at));
    append(changed, fresh);
    text.remove_prefix(at + old.size());
  }
  append(changed, text);
  return changed;
}

std::string in_case(std::string text, Case wanted) {
  bool raises = wanted != Case::lower;
  for (char& letter : text) {
    const char lower = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
    const bool is_letter = lower >= 'a' && lower <= 'z';
    if (is_letter) letter = raises ? static_cast<char>(lower - 32) : lower;
    raises = wanted == Case::upper ||
             (wanted == Case::title && std::string_view(" \t\n-({[<").find(letter) != kNowhere);
  }
  return text;
}

std::string python_quoted(std::string_view text) {
  const char quote = text.find('\'') != kNowhere && text.find('"') == kNowhere ? '"' : '\'';
  const std::string escaped = {'\n', '\r', '\t', '\\', quote};
  std::string quoted(1, quote);
  while (!text.empty()) {
    const std::string_view letter = first_character(text);
    text.remove_prefix(letter.size());
    const std::uint32_t code = detail::from_utf8(letter)[0];
    if (const std::size_t known = escaped.find(letter[0]); known != kNowhere)
      quoted += {'\\', known < 3 ? "nrt"[known] : letter[0]};
    else if (is_printable(code)) quoted += letter;
    else if (code <= 0xFF) quoted += formatted("\\x{:02x}", code);
    else if (code <= 0xFFFF) quoted += formatted("\\u{:04x}", code);
    else quoted += formatted("\\U{:08x}", code);
  }
  return quoted + quote;
}

std::string dumps(const Value& value, const JsonStyle& style) {
  JsonStyle full = style;
  const bool has_lines = !style.indent.is_nothing();
  if (style.indent.is_whole()) full.indent = apply_operator("*", Value::string(" "), style.indent);
  if (style.separators.is_nothing())
    full.separators = Value::sequence({Value::string(has_lines ? "," : ", "), Value::string(": ")});
  if (full.separators.items().size() != 2) full.separators.refuse("two separators");
  std::string json;
  write_json(value, full, has_lines ? "\n" : "", json);
  return json;
}

}  // namespace stretto::jinja
