#include "data/chat/jinja/value.h"

#include <algorithm>

#include "base/format.h"
#include "base/from_chars.h"
#include "data/chat/jinja/strings.h"

namespace stretto::jinja {

struct Value::Contents {
  std::string text;
  Values items, values;
  std::size_t weight = 0;
  int depth = 0;
};

namespace {

constexpr std::size_t kItemWeight = 16;

void check_weight(std::size_t bytes) {
  if (bytes > kMaxBytes) fail<ValueError>("a value is larger than {} MiB.", kMaxBytes >> 20);
}

void check_can_be_held(const Value& value) {
  if (value.is(Value::Kind::name_space))
    fail<ValueError>("a namespace inside another value is not supported.");
}

Value from_scalar(const Setting& scalar) {
  const std::string& text = scalar.text;
  if (scalar.is_string) return Value::string(text);
  if (text == "true" || text == "false") return Value::boolean(text == "true");
  const auto reads_as = [&](auto& number) {
    const auto [end, error] =
        stretto::detail::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (std::int64_t whole = 0; reads_as(whole)) return Value::integer(whole);
  if (double real = 0; reads_as(real)) return Value::real(real);
  return Value::string(text);
}

}  // namespace

void append(std::string& text, std::string_view more) {
  check_weight(text.size() + more.size());
  text += more;
}

Value::Value(Kind kind, std::string text) : kind_(kind), contents_(std::make_shared<Contents>()) {
  check_weight(contents_->weight = text.size());
  contents_->text = std::move(text);
}

Value Value::sequence(Values items, Kind kind) { return dict(std::move(items), {}, kind); }

Value Value::dict(Values keys, Values values, Kind kind) {
  Value made(kind, "");
  Contents& all = *made.contents_;
  all.items = std::move(keys);
  all.values = std::move(values);
  for (const Values* part : {&all.items, &all.values}) {
    for (const Value& item : *part) {
      check_can_be_held(item);
      all.weight += kItemWeight + item.weight();
      all.depth = std::max(all.depth, item.contents_ ? item.contents_->depth : 0);
    }
  }
  check_weight(all.weight);
  if (++all.depth > kMaxNesting)
    fail<ValueError>("a value is nested more than {} deep.", kMaxNesting);
  return made;
}

Value Value::from_setting(const Setting& setting) {
  if (setting.is_null()) return none();
  if (setting.kind == Setting::Kind::scalar) return from_scalar(setting);
  Values keys, values;
  for (const Setting& item : setting.items) {
    if (setting.is_map()) keys.push_back(string(item.key));
    values.push_back(from_setting(item));
  }
  return setting.is_map() ? dict(std::move(keys), std::move(values)) : sequence(std::move(values));
}

bool Value::is_true() const {
  if (is_nothing() || is_number()) return number_ != 0;
  if (is(Kind::string)) return !text().empty();
  return is(Kind::generator) || kind_ > Kind::dict || !items().empty();
}

void Value::refuse(std::string_view expected) const {
  if (!is_defined())
    fail<ValueError>("{} is undefined.", contents_ ? "'" + contents_->text + "'" : "a value");
  fail<ValueError>("it needs {}, but got {}.", expected, repr().substr(0, 60));
}

std::int64_t Value::whole() const {
  if (!is_whole()) refuse("an integer");
  return whole_;
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return number_;
}

const std::string& Value::text() const {
  if (!is(Kind::string)) refuse("a string");
  return contents_->text;
}

const Values& Value::items() const {
  if (!is_sequence() && !is(Kind::dict) && !is(Kind::name_space)) refuse("a list");
  return contents_->items;
}

const Values& Value::values() const {
  if (!is(Kind::dict)) refuse("a dict");
  return contents_->values;
}

Values Value::iterated() const {
  if (!is_defined()) return {};
  if (!is(Kind::string)) return items();
  check_weight(text().size() * kItemWeight);
  Values letters;
  for (const std::string_view letter : characters(text())) letters.push_back(string(letter));
  return letters;
}

const Value* Value::find(const Value& key) const {
  const Values& keys = items();
  for (std::size_t i = keys.size(); i-- > 0;) {
    if (keys[i] == key) return &(is_sequence() ? keys : contents_->values)[i];
  }
  return nullptr;
}

Value Value::at(const Value& key) const {
  if (!is_defined()) refuse("");
  if (is(Kind::dict) || is(Kind::name_space)) {
    if (const Value* found = find(key)) return *found;
  } else if (key.is_whole() && (is_sequence() || is(Kind::string))) {
    const auto letters = characters(is_sequence() ? std::string_view() : text());
    const std::int64_t size = is_sequence() ? std::ssize(items()) : std::ssize(letters);
    const std::int64_t index = key.whole() < 0 ? key.whole() + size : key.whole();
    if (index >= 0 && index < size) return is_sequence() ? items()[index] : string(letters[index]);
  }
  return undefined(key.printed());
}

void Value::set_attribute(const Value& key, const Value& value) const {
  if (!is(Kind::name_space)) refuse("a namespace");
  check_can_be_held(value);
  if (const Value* old = find(key)) {
    contents_->values[old - contents_->values.data()] = value;
  } else {
    contents_->items.push_back(key);
    contents_->values.push_back(value);
  }
}

std::size_t Value::weight() const { return contents_ ? contents_->weight : 0; }

std::string Value::printed() const {
  if (!is_defined()) return "";
  return is(Kind::string) ? text() : repr();
}

std::string Value::repr() const {
  switch (kind_) {
    case Kind::undefined: return "Undefined";
    case Kind::none: return "None";
    case Kind::boolean: return is_true() ? "True" : "False";
    case Kind::integer: return std::to_string(whole_);
    case Kind::real: {
      const std::string digits = formatted("{}", number_);
      return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
    }
    case Kind::string: return python_quoted(text());
    case Kind::name_space: return "<Namespace>";
    case Kind::function: return "<function " + contents_->text + ">";
    default: break;
  }
  const std::string_view brackets = is(Kind::dict) ? "{}" : is(Kind::tuple) ? "()" : "[]";
  std::string shown(1, brackets[0]);
  for (std::size_t i = 0; i < items().size(); ++i) {
    append(shown, (i > 0 ? ", " : "") + items()[i].repr());
    if (is(Kind::dict)) append(shown, ": " + values()[i].repr());
  }
  return shown + (is(Kind::tuple) && items().size() == 1 ? "," : "") + brackets[1];
}

}  // namespace stretto::jinja
