#include "stretto/base/setting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/format.h"
#include "base/from_chars.h"

namespace stretto {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

// Reads a number from the front of `text`, whatever the locale, and leaves the rest.
template <class Number>
bool take_number(std::string_view& text, Number& value) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] =
      stretto::detail::from_chars(text.data(), text.data() + text.size(), value);
  text.remove_prefix(end - text.data());
  return error == std::errc() && std::isfinite(value);
}

void label_items(Setting& parent) {
  for (std::size_t i = 0; i < parent.items.size(); ++i) {
    Setting& item = parent.items[i];
    item.path = parent.is_map() ? parent.path + (parent.path.empty() ? "" : ".") + item.key
                                : formatted("{}[{}]", parent.path, i);
    label_items(item);
  }
}

// Levenshtein's distance.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced =
          diagonal + (std::tolower(static_cast<unsigned char>(letter)) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

const Setting* Setting::find(const std::string& name) const {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const Setting& item) { return item.key == name; });
  return is_map() && found != items.end() ? &*found : nullptr;
}

const Setting& Setting::operator[](const std::string& name) const {
  const Setting* found = find(name);
  if (found == nullptr) refuse(formatted("a map with the key '{}'", name));
  return *found;
}

Setting& Setting::entry(const std::string& name) {
  if (is_null()) kind = Kind::map;
  if (!is_map()) refuse(formatted("a map, to hold the key '{}'", name));
  if (find(name) == nullptr) {
    items.push_back({.key = name});
    label_items(*this);
  }
  return const_cast<Setting&>((*this)[name]);
}

void Setting::assign(Setting value) {
  kind = value.kind;
  text = std::move(value.text);
  items = std::move(value.items);
  is_string = value.is_string;
  label_items(*this);
}

void Setting::refuse(const std::string& expected) const {
  fail<ValueError>(
      "{} must be {}; got {}.", path.empty() ? "a recipe" : path, expected,
      is_null() ? "nothing" : "'" + (kind == Kind::scalar ? text : to_string(*this)) + "'");
}

const std::string& Setting::string() const {
  if (kind != Kind::scalar || text.empty()) refuse("a name or a path");
  return text;
}

bool Setting::boolean() const {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  refuse("true or false");
}

double Setting::real() const {
  std::string_view rest = text;
  double value = 0;
  if (!take_number(rest, value) || !rest.empty()) refuse("a number, such as 0.1 or 3e-5");
  return value;
}

std::int64_t Setting::integer(std::int64_t least) const {
  std::string_view rest = text;
  std::int64_t value = 0;
  bool is_whole = take_number(rest, value) && rest.empty();
  rest = text;
  if (double number = 0; !is_whole && take_number(rest, number) && rest.empty()) {  // such as 1e3
    is_whole = number == std::floor(number) && std::abs(number) < 0x1p53;
    if (is_whole) value = static_cast<std::int64_t>(number);
  }
  if (!is_whole || value < least)
    refuse(least <= std::numeric_limits<int>::min()
               ? "a whole number"
               : formatted("a whole number, at least {}", least));
  return value;
}

std::int64_t Setting::bytes() const {
  constexpr std::array<std::pair<std::string_view, double>, 10> kUnits = {{{"", 1},
                                                                           {"b", 1},
                                                                           {"kb", 1e3},
                                                                           {"mb", 1e6},
                                                                           {"gb", 1e9},
                                                                           {"tb", 1e12},
                                                                           {"kib", 0x1p10},
                                                                           {"mib", 0x1p20},
                                                                           {"gib", 0x1p30},
                                                                           {"tib", 0x1p40}}};
  std::string_view rest = text;
  if (double number = 0; take_number(rest, number)) {
    if (rest.starts_with(' ')) rest.remove_prefix(1);
    for (const auto& [unit, size] : kUnits) {
      if (lower_case(std::string(rest)) == unit && number * size >= 1 && number * size < 0x1p62)
        return static_cast<std::int64_t>(number * size);
    }
  }
  refuse("a size, such as 512MiB or 2GB");
}

std::vector<Setting> Setting::list() const {
  if (is_null()) return {};
  return kind == Kind::list ? items : std::vector{*this};
}

const Setting* Setting::first_difference(const Setting& other) const {
  const auto as_number = [](std::string_view rest) {
    double value = 0;
    return take_number(rest, value) && rest.empty() ? value : NAN;
  };
  if (kind != other.kind || items.size() != other.items.size() ||
      (text != other.text && as_number(text) != as_number(other.text)))
    return this;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (const Setting* difference = items[i].first_difference(other.items[i])) return difference;
  }
  return nullptr;
}

std::string to_string(const Setting& setting) {
  if (setting.is_null()) return "null";
  if (setting.kind == Setting::Kind::scalar) {
    const bool is_plain = setting.text.find_first_of("*&!|>%@`#:,[]{}'\"") == std::string::npos;
    return is_plain ? setting.text : json_quoted(setting.text);
  }
  std::vector<std::string> parts;
  for (const Setting& item : setting.items)
    parts.push_back((setting.is_map() ? item.key + ": " : "") + to_string(item));
  return setting.is_map() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

void refuse_unknown(const std::string& what, const std::string& name,
                    const std::vector<std::string>& known, const std::string& prefix) {
  const auto nearest =
      std::min_element(known.begin(), known.end(), [&](const std::string& a, const std::string& b) {
        return edit_distance(name, a) < edit_distance(name, b);
      });
  const bool is_near =
      nearest != known.end() &&
      2 * edit_distance(name, *nearest) <= std::max<std::size_t>({name.size(), nearest->size(), 4});
  fail<ValueError>(
      "unknown {} '{}{}'. {}{}", what, prefix, name,
      is_near ? formatted("Did you mean '{}{}'? ", prefix, *nearest) : "",
      known.empty() ? "This version has none." : formatted("The choices are: {}.", join(known)));
}

}  // namespace stretto
