#include "data/chat/jinja/builtins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "base/format.h"
#include "base/from_chars.h"
#include "data/chat/jinja/strings.h"

namespace stretto::jinja {
namespace {

using Kind = Value::Kind;
using In = const Call&;

std::int64_t whole_or(const Value& value, std::int64_t fallback) {
  return value.is_nothing() ? fallback : value.whole();
}

// The item at a path such as "function.name", or the value itself if there is no path.
Value attribute_of(Value value, const Value& path) {
  if (!path.is(Kind::string)) return path.is_nothing() ? value : value.at(path);
  constexpr std::size_t kLongestPath = 256;
  if (path.text().size() > kLongestPath) path.refuse("a shorter attribute");
  for (const Value& key : split(path.text(), Value::string("."), -1)) value = value.at(key);
  return value;
}

Value sort_key(const Value& item, const Value& attribute, const Value& is_case_sensitive) {
  const Value key = attribute_of(item, attribute);
  return key.is(Kind::string) && !is_case_sensitive.is_true()
             ? Value::string(in_case(key.text(), Case::lower))
             : key;
}

Value sorted(const Values& items, bool reverse, const Value& is_case_sensitive,
             const Value& attribute) {
  std::multimap<Value, Value> by_key;  // equal keys keep their order
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Value& item = items[reverse ? items.size() - 1 - i : i];
    by_key.emplace(sort_key(item, attribute, is_case_sensitive), item);
  }
  Values ordered;
  for (const auto& [key, item] : by_key) ordered.push_back(item);
  if (reverse) std::ranges::reverse(ordered);
  return Value::sequence(std::move(ordered));
}

Value pairs_of(const Value& dict) {
  Values pairs;
  for (std::size_t i = 0; i < dict.values().size(); ++i)
    pairs.push_back(Value::sequence({dict.items()[i], dict.values()[i]}, Kind::tuple));
  return Value::sequence(std::move(pairs));
}

Value dictsort(In c) {
  return sorted(pairs_of(c.self).items(), c[2].is_true(), c[0],
                Value::integer(c[1].printed() == "value" ? 1 : 0));
}

Value unique(In c) {
  std::set<std::string> seen;
  Values kept;
  for (const Value& item : c.self.iterated()) {
    if (seen.insert(sort_key(item, c[1], c[0]).repr()).second) kept.push_back(item);
  }
  return Value::sequence(std::move(kept), Kind::generator);
}

Value joined(const Value& items, const std::string& separator, const Value& attribute = {}) {
  std::string text;
  bool is_first = true;
  for (const Value& item : items.iterated()) {
    if (!std::exchange(is_first, false)) append(text, separator);
    append(text, attribute_of(item, attribute).printed());
  }
  return Value::string(text);
}

// A filter that applies another to each item does the work of all those calls at once.
Values items_to_call_on(In c) {
  Values items = c.self.is_true() ? c.self.iterated() : Values();
  if (items.size() * Value::sequence(c.arguments).weight() > 16 * kMaxBytes)
    fail<ValueError>("a filter's arguments are too large for so many items.");
  return items;
}

Value map_items(In c) {
  Values results;
  std::size_t weight = 0;
  for (const Value& item : items_to_call_on(c)) {
    if (c[0].printed() == "map") fail<ValueError>("mapping 'map' is not supported.");
    const Value result =
        c[3].is_defined()
            ? attribute_of(item, c[3])
            : builtin_named(Builtin::Kind::filter, c[0].text()).run({item, {c[1], c[2]}});
    results.push_back(result.is_defined() || c[4].is_nothing() ? result : c[4]);
    weight += results.back().weight();
    if (weight > kMaxBytes) break;  // no list holds more
  }
  return Value::sequence(std::move(results), Kind::generator);
}

template <bool kKeeps, bool kHasAttribute>
Value select_items(In c) {
  const Value test = c[kHasAttribute ? 1 : 0];
  Values kept;
  for (const Value& item : items_to_call_on(c)) {
    Value answer = kHasAttribute ? attribute_of(item, c[0]) : item;
    if (test.is_defined())
      answer =
          builtin_named(Builtin::Kind::test, test.text()).run({answer, {c[kHasAttribute ? 2 : 1]}});
    if (answer.is_true() == kKeeps) kept.push_back(item);
  }
  return Value::sequence(std::move(kept), Kind::generator);
}

Value length_of(In c) {
  if (c.self.is(Kind::string)) return Value::integer(std::ssize(characters(c.self.text())));
  return Value::integer(c.self.is_defined() ? std::ssize(c.self.items()) : 0);
}

Value default_of(In c) {
  if (c[1].is_true() ? c.self.is_true() : c.self.is_defined()) return c.self;
  return c.arguments.empty() ? Value::string("") : c[0];
}

Value reversed(In c) {
  return slice(c.self.is(Kind::string) ? c.self : Value::sequence(c.self.iterated()), {}, {},
               Value::integer(-1));
}

Value indented(In c) {
  const std::string margin =
      c[0].is(Kind::string)
          ? c[0].text()
          : apply_operator("*", Value::string(" "), Value::integer(whole_or(c[0], 4))).text();
  std::string text;
  bool is_first = true;
  for (const Value& line : split(c.self.text(), Value::string("\n"), -1)) {
    if (!is_first) append(text, "\n");
    if (is_first ? c[1].is_true() : line.is_true() || c[2].is_true()) append(text, margin);
    append(text, line.text());
    is_first = false;
  }
  return Value::string(text);
}

std::optional<double> number_in(const Value& value) {
  if (value.is_number() || !value.is_defined()) return value.number();
  if (!value.is(Kind::string)) return std::nullopt;
  const std::string_view text = strip_back(strip_front(value.text()));
  double number = 0;
  const auto [end, error] =
      stretto::detail::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

Value to_integer(In c) {
  const std::optional<double> number = number_in(c.self);
  if (number && std::abs(*number) < 0x1p53) return Value::integer(std::int64_t(*number));
  return c[0].is_defined() ? c[0] : Value::integer(0);
}

Value to_real(In c) {
  const std::optional<double> number = number_in(c.self);
  return number || !c[0].is_defined() ? Value::real(number.value_or(0)) : c[0];
}

Value to_json_text(In c) {
  return Value::string(dumps(c.self, {c[0].is_true(), c[1], c[2], c[3].is_true()}));
}

Value stripped(In c) {
  return Value::string(strip_back(strip_front(c.self.printed(), c[0]), c[0]));
}

Value replaced(In c) {
  return Value::string(
      replace(c.self.printed(), c[0].printed(), c[1].printed(), whole_or(c[2], -1)));
}

template <Case kCase>
Value cased(In c) {
  return Value::string(in_case(c.self.printed(), kCase));
}

template <bool kAtStart>
Value has_affix(In c) {
  const std::string& text = c.self.text();
  return Value::boolean(
      std::ranges::any_of(c[0].is_sequence() ? c[0].items() : Values{c[0]}, [&](const Value& part) {
        return kAtStart ? text.starts_with(part.text()) : text.ends_with(part.text());
      }));
}

Value position_in_text(In c) {
  const std::string_view text = c.self.text();
  const std::size_t at = find_text(text, c[0].text());
  return Value::integer(at == kNowhere ? -1 : std::ssize(characters(text.substr(0, at))));
}

Value entry_or_default(In c) {
  if (!c.self.is(Kind::dict)) c.self.refuse("a dict");
  const Value* found = c.self.find(c[0]);
  return found != nullptr ? *found : c.arguments.size() > 1 ? c[1] : Value::none();
}

Value range(In c) {
  constexpr std::size_t kLongest = 100'000;  // as in Jinja's sandbox
  const bool has_start = c[1].is_defined();
  const Value stop = c[has_start ? 1 : 0];
  const Value step = Value::integer(whole_or(c[2], 1));
  if (!step.is_true()) fail<ValueError>("a range's step is zero.");
  Values numbers;
  for (Value i = Value::integer(has_start ? c[0].whole() : 0);
       step.whole() > 0 ? i < stop : stop < i; i = apply_operator("+", i, step)) {
    if (numbers.size() == kLongest) fail<ValueError>("a range is longer than {}.", kLongest);
    numbers.push_back(i);
  }
  return Value::sequence(std::move(numbers));
}

Value time_now(In c) {
  std::array<char, 256> text{};
  return Value::string(
      {text.data(), std::strftime(text.data(), text.size(), c[0].text().c_str(), c.now)});
}

Value is_iterable(In c) {
  return Value::boolean(!c.self.is_defined() ||
                        (c.self.kind() >= Kind::string && c.self.kind() <= Kind::dict));
}

template <Kind kKind>
Value is_kind(In c) {
  return Value::boolean(c.self.is(kKind));
}

Value is_same_as(const Value& a, const Value& b) {
  return Value::boolean(a.is(b.kind()) && a == b);
}
Value is_equal(In c) { return Value::boolean(c.self == c[0]); }
Value is_multiple(const Value& a, const Value& b) {
  return Value::boolean(!apply_operator("%", a, b).is_true());
}

constexpr Builtin kFilters[] = {
    {"capitalize", "", cased<Case::capitalized>},
    {"count", "", length_of},
    {"d", "default_value boolean", default_of},
    {"default", "default_value boolean", default_of},
    {"dictsort", "case_sensitive by reverse", dictsort},
    {"first", "", [](In c) { return Value::sequence(c.self.iterated()).at(Value::integer(0)); }},
    {"float", "default", to_real},
    {"indent", "width first blank", indented},
    {"int", "default", to_integer},
    {"items", "",
     [](In c) { return c.self.is_defined() ? pairs_of(c.self) : Value::sequence({}); }},
    {"join", "d attribute", [](In c) { return joined(c.self, c[0].printed(), c[1]); }},
    {"last", "", [](In c) { return Value::sequence(c.self.iterated()).at(Value::integer(-1)); }},
    {"length", "", length_of},
    {"list", "", [](In c) { return Value::sequence(c.self.iterated()); }},
    {"lower", "", cased<Case::lower>},
    {"map", "filter _ _ attribute default", map_items},
    {"reject", "test _", select_items<false, false>},
    {"rejectattr", "attribute test _", select_items<false, true>},
    {"replace", "old new count", replaced},
    {"reverse", "", reversed},
    {"safe", "", [](In c) { return Value::string(c.self.printed()); }},
    {"select", "test _", select_items<true, false>},
    {"selectattr", "attribute test _", select_items<true, true>},
    {"sort", "reverse case_sensitive attribute",
     [](In c) { return sorted(c.self.iterated(), c[0].is_true(), c[1], c[2]); }},
    {"string", "", [](In c) { return Value::string(c.self.printed()); }},
    {"title", "", cased<Case::title>},
    {"tojson", "ensure_ascii indent separators sort_keys", to_json_text},
    {"trim", "chars", stripped},
    {"unique", "case_sensitive attribute", unique},
    {"upper", "", cased<Case::upper>},
};

constexpr Builtin kTests[] = {
    {"==", "other", is_equal},
    {"boolean", "", is_kind<Kind::boolean>},
    {"defined", "", [](In c) { return Value::boolean(c.self.is_defined()); }},
    {"divisibleby", "num", [](In c) { return is_multiple(c.self, c[0]); }},
    {"eq", "other", is_equal},
    {"equalto", "other", is_equal},
    {"even", "", [](In c) { return is_multiple(c.self, Value::integer(2)); }},
    {"false", "", [](In c) { return is_same_as(c.self, Value::boolean(false)); }},
    {"float", "", is_kind<Kind::real>},
    {"in", "seq", [](In c) { return apply_operator("in", c.self, c[0]); }},
    {"integer", "", is_kind<Kind::integer>},
    {"iterable", "", is_iterable},
    {"mapping", "", is_kind<Kind::dict>},
    {"ne", "other", [](In c) { return Value::boolean(c.self != c[0]); }},
    {"none", "", is_kind<Kind::none>},
    {"number", "", [](In c) { return Value::boolean(c.self.is_number()); }},
    {"odd", "", [](In c) { return Value::boolean(c.self.whole() % 2 != 0); }},
    {"sameas", "other", [](In c) { return is_same_as(c.self, c[0]); }},
    {"sequence", "",
     [](In c) { return c.self.is(Kind::generator) ? Value::boolean(false) : is_iterable(c); }},
    {"string", "", is_kind<Kind::string>},
    {"true", "", [](In c) { return is_same_as(c.self, Value::boolean(true)); }},
    {"undefined", "", is_kind<Kind::undefined>},
};

constexpr Builtin kMethods[] = {
    {"capitalize", "", cased<Case::capitalized>},
    {"endswith", "suffix", has_affix<false>},
    {"find", "sub", position_in_text},
    {"get", "key default", entry_or_default},
    {"items", "", [](In c) { return pairs_of(c.self); }},
    {"join", "iterable", [](In c) { return joined(c[0], c.self.text()); }},
    {"keys", "", [](In c) { return Value::sequence(c.self.items()); }},
    {"lower", "", cased<Case::lower>},
    {"lstrip", "chars", [](In c) { return Value::string(strip_front(c.self.text(), c[0])); }},
    {"replace", "old new count", replaced},
    {"rstrip", "chars", [](In c) { return Value::string(strip_back(c.self.text(), c[0])); }},
    {"split", "sep maxsplit",
     [](In c) { return Value::sequence(split(c.self.text(), c[0], whole_or(c[1], -1))); }},
    {"startswith", "prefix", has_affix<true>},
    {"strip", "chars", stripped},
    {"title", "", cased<Case::title>},
    {"upper", "", cased<Case::upper>},
    {"values", "", [](In c) { return Value::sequence(c.self.values()); }},
};

// The parser gathers the keyword arguments of "**" into a dict.
constexpr Builtin kFunctions[] = {
    {"dict", "**", [](In c) { return c[0]; }},
    {"namespace", "**",
     [](In c) { return Value::dict(c[0].items(), c[0].values(), Kind::name_space); }},
    {"raise_exception", "message", [](In c) -> Value { throw ValueError(c[0].printed()); }},
    {"range", "start stop step", range},
    {"strftime_now", "format", time_now},
};

}  // namespace

const Builtin* find_builtin(Builtin::Kind kind, std::string_view name) {
  const std::span<const Builtin> tables[] = {kFilters, kTests, kMethods, kFunctions};
  for (const Builtin& builtin : tables[static_cast<int>(kind)]) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin& builtin_named(Builtin::Kind kind, std::string_view name) {
  constexpr std::array kNouns = {"filter", "test", "method", "function"};
  const Builtin* found = find_builtin(kind, name);
  if (found == nullptr)
    fail<ValueError>("the {} '{}' is not supported.", kNouns.at(static_cast<int>(kind)), name);
  return *found;
}

}  // namespace stretto::jinja
