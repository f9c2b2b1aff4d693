// A surgery's options as a checkpoint holds them: a map of names to numbers. A choice is its enum's
// value, a string is the key "NAME STRING", null is the key "NAME=null", and a list's numbers are
// "NAME[0]", "NAME[1]" and so on.
#include "base/format.h"
#include "stretto/algorithms/procedure.h"

namespace stretto::detail {
namespace {

void record_value(const Field& field, const std::string& key, const Setting& value,
                  nn::Surgery::Arguments& arguments) {
  if (value.is_map())
    fail<ValueError>("the option '{}' is a map, which a surgery's record can't hold.", field.name);
  for (std::size_t i = 0; i < value.items.size(); ++i)
    record_value(field, formatted("{}[{}]", key, i), value.items[i], arguments);
  if (value.is_null()) arguments[key + "=null"] = 1;
  if (value.kind != Setting::Kind::scalar) return;
  for (const auto& [word, number] : field.choices) {
    if (word == value.text) arguments[key] = number;
  }
  if (!field.choices.empty()) return;
  if (value.is_string) arguments[field.record_name + " " + value.text] = 1;
  else arguments[key] = value.real();
}

Setting recorded_value(const Field& field, const nn::Surgery::Arguments& arguments) {
  const std::string& name = field.record_name;
  if (arguments.contains(name + "=null")) return {};
  if (arguments.contains(name)) {
    for (const auto& [word, number] : field.choices) {
      if (number == arguments.at(name)) return to_setting(word);
    }
    return to_setting(arguments.at(name));
  }
  Setting list{Setting::Kind::list};
  for (std::string key; arguments.contains(key = formatted("{}[{}]", name, list.items.size()));)
    list.items.push_back(to_setting(arguments.at(key)));
  for (const auto& [key, unused] : arguments) {
    if (key.starts_with(name + " ")) list.items.push_back(to_setting(key.substr(name.size() + 1)));
  }
  if (field.get().kind == Setting::Kind::list) return list;
  return list.items.empty() ? field.get() : list.items.size() == 1 ? list.items[0] : list;
}

}  // namespace

nn::Surgery record_surgery(const std::string& name, const Fields& options) {
  options.check(name);
  nn::Surgery surgery{name};
  for (const Field& field : options.all) {
    if (!field.record_name.empty())
      record_value(field, field.record_name, field.get(), surgery.arguments);
  }
  return surgery;
}

void read_surgery(const nn::Surgery& surgery, const Fields& options) {
  for (const Field& field : options.all) {
    if (field.record_name.empty()) continue;
    Setting value{.path = surgery.name + ": " + field.name};
    value.assign(recorded_value(field, surgery.arguments));
    field.set(value);
  }
}

}  // namespace stretto::detail
