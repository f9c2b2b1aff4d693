#include "stretto/base/fields.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/from_chars.h"

namespace stretto {

Field& Field::bound(std::optional<Bound>& side, Bound value) {
  side = value;
  return *this;
}

Field& Field::required() {
  is_required = true;
  return *this;
}

Field& Field::path(Path kind) {
  path_kind = kind;
  return *this;
}

Field& Field::null_is(std::int64_t value) {
  null_value_ = value;
  return *this;
}

Field& Field::may_be_null() {
  may_be_null_ = true;
  return *this;
}

Field& Field::recorded_as(std::string other_name) {
  record_name = std::move(other_name);
  return *this;
}

Setting Field::get() const {
  Setting value = get_(member_);
  if (null_value_ && value.text == std::to_string(*null_value_)) return {};
  if (!is_named_) return value;
  for (const auto& [word, number] : choices) {
    if (value.text == std::to_string(number)) return to_setting(word);
  }
  fail<ValueError>("{} has the value {}, which is none of its choices.", name, value.text);
}

void Field::set(const Setting& value) const {
  if (may_be_null_ && value.is_null()) return;
  if (!is_named_) {
    set_(null_value_ && value.is_null() ? to_setting(*null_value_) : value, member_);
    return check(value);
  }
  std::vector<std::string> words;
  for (const auto& [word, number] : choices) {
    if (word == value.text && value.items.empty()) return set_(to_setting(number), member_);
    words.push_back(word.empty() ? "null" : word);
  }
  value.refuse("one of " + join(words));
}

void Field::check(const Setting& value) const {
  if (!low_ && !high_) return;
  for (const Setting& item : value.items) check(item);
  if (value.kind != Setting::Kind::scalar) return;
  // Only the leading number counts, so that a time such as "3ep" can have a range.
  double number = NAN;
  const char* start = value.text.data();
  stretto::detail::from_chars(start + (value.text.starts_with('+') ? 1 : 0),
                              start + value.text.size(), number);
  const bool fits_low =
      !low_ || (low_->is_inclusive ? number >= low_->value : number > low_->value);
  const bool fits_high =
      !high_ || (high_->is_inclusive ? number <= high_->value : number < high_->value);
  if (fits_low && fits_high && std::isfinite(number)) return;
  if (low_ && high_ && low_->is_inclusive && high_->is_inclusive)
    value.refuse(formatted("from {} to {}", low_->value, high_->value));
  std::vector<std::string> rules;
  if (low_)
    rules.push_back(formatted("{} {}", low_->is_inclusive ? "at least" : "above", low_->value));
  if (high_)
    rules.push_back(formatted("{} {}", high_->is_inclusive ? "at most" : "below", high_->value));
  value.refuse(join(rules, " and "));
}

Field& Fields::append(std::string name, std::string help, void* member, Setting (*get)(const void*),
                      void (*set)(const Setting&, void*)) {
  if (std::ranges::any_of(all, [&](const Field& field) { return field.name == name; }))
    fail<ValueError>("the option '{}' is declared twice.", name);
  Field& field = all.emplace_back();
  field.record_name = field.name = std::move(name);
  field.help = std::move(help);
  field.member_ = member;
  field.get_ = get;
  field.set_ = set;
  return field;
}

void Fields::read(const Setting& map, bool ignores_others) const {
  if (!map.is_map()) map.refuse("a map of keys and values");
  const std::string prefix = map.path.empty() ? "" : map.path + ".";
  std::vector<std::string> names;
  for (const Field& field : all) names.push_back(field.name);
  for (const Setting& item : map.items) {
    if (!ignores_others && std::ranges::find(names, item.key) == names.end())
      refuse_unknown("key", item.key, names, prefix);
  }
  for (const Field& field : all) {
    const Setting* given = map.find(field.name);
    if (field.is_required && (given == nullptr || given->is_null()))
      fail<ValueError>("{}{} is needed: {}.", prefix, field.name, field.help);
    if (given != nullptr) field.set(*given);
  }
}

Setting Fields::write() const {
  Setting map{Setting::Kind::map};
  for (const Field& field : all) map.entry(field.name).assign(field.get());
  return map;
}

void Fields::check(const std::string& owner) const {
  for (const Field& field : all) {
    Setting value{.path = owner + ": " + field.name};
    value.assign(field.get());
    field.check(value);
  }
}

void from_setting(const Setting& setting, std::string& value) {
  if (!setting.is_null() || !value.empty()) value = setting.string();
}

Setting to_setting(const Setting& value) { return value; }
Setting to_setting(bool value) { return Setting::scalar(value ? "true" : "false"); }

Setting to_setting(double value) {
  std::string text = formatted("{}", value);
  if (const std::size_t at = text.find("e-0"); at != std::string::npos)
    text.erase(at + 2, 1);  // 1e-8
  // transformers refuses a config.json with 1 where it expects 1.0.
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return Setting::scalar(text);
}

Setting to_setting(const std::string& value) {
  if (value.empty()) return {};
  return {.kind = Setting::Kind::scalar, .text = value, .is_string = true};
}

}  // namespace stretto
