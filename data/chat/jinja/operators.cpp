// Python's operators, on a template's values.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "data/chat/jinja/strings.h"
#include "data/chat/jinja/value.h"

namespace stretto::jinja {
namespace {

// Integers stay where a double holds them exactly, so no arithmetic on them overflows.
Value exact_integer(double number) {
  if (!(std::abs(number) < 0x1p53)) fail<ValueError>("an integer is beyond 2^53.");
  return Value::integer(static_cast<std::int64_t>(number));
}

Value arithmetic(std::string_view symbol, const Value& a, const Value& b) {
  const double x = a.number();
  const double y = b.number();
  const auto result = a.is_whole() && b.is_whole() ? exact_integer : Value::real;
  if (symbol == "+") return result(x + y);
  if (symbol == "-") return result(x - y);
  if (symbol == "*") return result(x * y);
  if (y == 0) fail<ValueError>("it divides by zero.");
  if (symbol == "/") return Value::real(x / y);
  double rest = std::fmod(x, y);
  if (rest != 0 && (rest < 0) != (y < 0)) rest += y;  // it takes the divisor's sign
  return result(symbol == "%" ? rest : std::round((x - rest) / y));
}

Value concatenated(const Value& a, const Value& b) {
  if (a.is(Value::Kind::string)) return Value::string(a.text() + b.text());
  if (!b.is(a.kind())) b.refuse("a list");
  Values items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return Value::sequence(std::move(items), a.kind());
}

Value repeated(const std::string& text, std::int64_t times) {
  std::string all;
  for (; times > 0 && !text.empty(); --times) append(all, text);
  return Value::string(all);
}

bool is_inside(const Value& part, const Value& whole) {
  if (whole.is(Value::Kind::string)) return find_text(whole.text(), part.text()) != kNowhere;
  return whole.is_defined() && whole.find(part) != nullptr;
}

// Keys mostly come in the same order, and looking there first keeps this linear.
bool are_same_dicts(const Value& a, const Value& b) {
  if (a.items().size() != b.items().size()) return false;
  for (std::size_t i = 0; i < a.items().size(); ++i) {
    const Value* other = a.items()[i] == b.items()[i] ? &b.values()[i] : b.find(a.items()[i]);
    if (other == nullptr || *other != a.values()[i]) return false;
  }
  return true;
}

}  // namespace

bool operator==(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind() != b.kind()) return false;
  if (a.is(Value::Kind::string)) return a.text() == b.text();
  if (a.is_sequence()) return a.items() == b.items();
  return a.is(Value::Kind::dict) ? are_same_dicts(a, b) : a.is_nothing();
}

bool operator<(const Value& a, const Value& b) {
  return a.is(Value::Kind::string) ? a.text() < b.text() : a.number() < b.number();
}

Value apply_operator(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==") return Value::boolean(a == b);
  if (symbol == "!=") return Value::boolean(a != b);
  if (symbol == "<") return Value::boolean(a < b);
  if (symbol == ">") return Value::boolean(b < a);
  if (symbol == "<=") return Value::boolean(a < b || a == b);
  if (symbol == ">=") return Value::boolean(b < a || a == b);
  if (symbol.ends_with("in")) return Value::boolean(is_inside(a, b) == (symbol == "in"));
  if (symbol == "~") return Value::string(a.printed() + b.printed());
  const bool is_text = a.is(Value::Kind::string);
  if (symbol == "+" && (is_text || a.is_sequence())) return concatenated(a, b);
  if (symbol == "*" && is_text) return repeated(a.text(), b.whole());
  if (symbol == "*" && b.is(Value::Kind::string)) return repeated(b.text(), a.whole());
  if (symbol == "%" && is_text) fail<ValueError>("formatting with '%' is not supported.");
  return arithmetic(symbol, a, b);
}

Value slice(const Value& whole, const Value& start, const Value& stop, const Value& step) {
  const bool is_text = whole.is(Value::Kind::string);
  if (!is_text && !whole.is_sequence()) whole.refuse("a string or a list");
  const auto letters = characters(is_text ? whole.text() : std::string_view());
  const std::int64_t size = is_text ? std::ssize(letters) : std::ssize(whole.items());
  const std::int64_t stride = step.is_nothing() ? 1 : std::clamp(step.whole(), -size - 1, size + 1);
  if (stride == 0) fail<ValueError>("a slice's step is zero.");
  const std::int64_t first = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& index, bool is_at_front) {
    if (index.is_nothing()) return is_at_front ? first : first + size;
    return std::clamp(index.whole() + (index.whole() < 0 ? size : 0), first, first + size);
  };
  std::string text;
  Values items;
  const std::int64_t end = place(stop, stride < 0);
  for (std::int64_t i = place(start, stride > 0); stride > 0 ? i < end : i > end; i += stride) {
    if (is_text) text += letters[i];
    else items.push_back(whole.items()[i]);
  }
  return is_text ? Value::string(text) : Value::sequence(std::move(items), whole.kind());
}

}  // namespace stretto::jinja
