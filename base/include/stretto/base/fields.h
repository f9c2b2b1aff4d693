// Options, declared once. A struct holds the defaults, and one function beside it lists its
// members:
//
//   void fields(BlurPoolOptions& o, Fields& list) {
//     list.add("blur_first", o.blur_first, "whether the blur precedes the convolution");
//     list.add("min_channels", o.min_channels, "the fewest inputs to blur").at_least(0);
//   }
//
// That list drives recipes, `stretto list`, range checks, config.json and surgery records.
#pragma once

#include <array>
#include <concepts>
#include <limits>
#include <optional>

#include "stretto/base/setting.h"

namespace stretto {

/// One member of an options struct. A range applies to each number that the member holds.
class Field {
 public:
  /// Whether the value names a file. A recipe then makes it absolute, to run again from any folder.
  enum class Path : std::uint8_t { no, yes, if_present };

  std::string name;
  std::string help;
  bool is_required = false;
  Path path_kind = Path::no;
  std::vector<std::pair<std::string, int>> choices;  ///< The names of an enum's or a bool's values.
  std::string record_name;  ///< Its name in a surgery's record; empty if it is left out.

  Field& at_least(double least) { return bound(low_, {least, true}); }
  Field& above(double limit) { return bound(low_, {limit, false}); }
  Field& at_most(double most) { return bound(high_, {most, true}); }
  Field& below(double limit) { return bound(high_, {limit, false}); }
  Field& within(double least, double most) { return at_least(least).at_most(most); }
  /// It has no default, so a recipe must give it.
  Field& required();
  /// It names files. `if_present` suits what may instead be a hub's name.
  Field& path(Path kind = Path::yes);
  /// Shows this value of an integer, which stands for "none" or "all" in C++, as null.
  Field& null_is(std::int64_t value);
  /// Null leaves the default. It suits a key that other keys can make needless.
  Field& may_be_null();
  /// Sets `record_name`.
  Field& recorded_as(std::string other_name);

  /// The member's value.
  Setting get() const;
  /// Sets the member, or throws ValueError for a value of the wrong type or out of range.
  void set(const Setting& value) const;
  /// Throws ValueError if a number in `value` is out of range.
  void check(const Setting& value) const;

 private:
  friend class Fields;
  struct Bound {
    double value;
    bool is_inclusive;
  };
  Field& bound(std::optional<Bound>& side, Bound value);

  // Plain function pointers compile several times faster than std::function. Where the choices
  // were given by name, these two deal in their numbers.
  void* member_ = nullptr;
  Setting (*get_)(const void* member) = nullptr;
  void (*set_)(const Setting& value, void* member) = nullptr;
  bool is_named_ = false;
  bool may_be_null_ = false;
  std::optional<Bound> low_, high_;
  std::optional<std::int64_t> null_value_;
};

/// Where `fields(options, list)` lists a struct's members. It refers to them, so the struct must
/// outlive it.
class Fields {
 public:
  /// A member is a bool, a number, a string, a Setting, a struct with `fields` of its own, or an
  /// optional, vector or array of those. Another type needs a `from_setting` and a `to_setting`.
  template <class T>
  Field& add(std::string name, T& member, std::string help = "");
  /// An enum or a bool whose values have names. Of two names for a value, the first is written.
  template <class T>
  Field& add(std::string name, T& member, std::string help,
             std::initializer_list<std::pair<const char*, std::type_identity_t<T>>> choices) {
    Field& field = append(
        std::move(name), std::move(help), &member,
        [](const void* from) {
          return Setting::scalar(std::to_string(int(*static_cast<const T*>(from))));
        },
        [](const Setting& number, void* to) { *static_cast<T*>(to) = T(std::stoi(number.text)); });
    field.is_named_ = true;
    for (const auto& [word, value] : choices)
      field.choices.emplace_back(word, static_cast<int>(value));
    return field;
  }

  /// Sets the members that `map` names. It refuses any other key unless `ignores_others`.
  void read(const Setting& map, bool ignores_others = false) const;
  /// A map of every member's value.
  Setting write() const;
  /// Throws "OWNER: KEY must be ..." for the first member that is out of range.
  void check(const std::string& owner) const;

  std::vector<Field> all;

 private:
  Field& append(std::string name, std::string help, void* member, Setting (*get)(const void*),
                void (*set)(const Setting&, void*));
};

/// For a part that has no options.
struct NoOptions {};
inline void fields(NoOptions& /*options*/, Fields& /*list*/) {}

/// A struct whose members a `fields` function lists.
template <class T>
concept HasFields = requires(T& options, Fields& list) { fields(options, list); };

/// The list of these options' members.
template <HasFields Options>
Fields fields_of(Options& options) {
  Fields list;
  fields(options, list);
  return list;
}

/// `options` with the values that `map` gives. See `Fields::read`.
template <HasFields Options>
Options read_fields(const Setting& map, Options options = {}, bool ignores_others = false) {
  fields_of(options).read(map, ignores_others);
  return options;
}

/// A map of the options' values.
template <HasFields Options>
Setting write_fields(Options options) {
  return fields_of(options).write();
}

/// Returns the options, unless one is out of range. `owner` is named in the error.
template <HasFields Options>
Options check_fields(const std::string& owner, Options options) {
  fields_of(options).check(owner);
  return options;
}

// How each type of member is read and written.

inline void from_setting(const Setting& setting, Setting& value) { value = setting; }
inline void from_setting(const Setting& setting, bool& value) { value = setting.boolean(); }
inline void from_setting(const Setting& setting, double& value) { value = setting.real(); }
/// Null stands for the empty string, where that is the default.
void from_setting(const Setting& setting, std::string& value);
Setting to_setting(const Setting& value);
Setting to_setting(bool value);
Setting to_setting(double value);
Setting to_setting(const std::string& value);
// Declared ahead, since an optional may hold them.
template <class T>
Setting to_setting(const std::vector<T>& values);
template <class T, std::size_t N>
Setting to_setting(const std::array<T, N>& values);

template <std::floating_point T>
void from_setting(const Setting& setting, T& value) {
  value = static_cast<T>(setting.real());
}
template <std::integral T>
void from_setting(const Setting& setting, T& value) {
  const std::int64_t number = setting.integer(std::numeric_limits<T>::min());
  value = static_cast<T>(number);
  if (static_cast<std::int64_t>(value) != number) setting.refuse("a smaller number");
}
template <std::integral T>
Setting to_setting(T value) {
  return Setting::scalar(std::to_string(value));
}

template <HasFields T>
void from_setting(const Setting& setting, T& value) {
  fields_of(value).read(setting);
}
template <HasFields T>
Setting to_setting(const T& value) {
  return write_fields(value);
}

template <class T>
void from_setting(const Setting& setting, std::optional<T>& value) {
  if (setting.is_null()) value.reset();
  else from_setting(setting, value.emplace());
}
template <class T>
Setting to_setting(const std::optional<T>& value) {
  return value ? to_setting(*value) : Setting();
}

template <class T>
void from_setting(const Setting& setting, std::vector<T>& values) {
  values.clear();
  for (const Setting& item : setting.list()) {
    if (item.is_null()) item.refuse("a value");
    T value{};
    from_setting(item, value);
    values.push_back(std::move(value));
  }
}
template <class T>
Setting to_setting(const std::vector<T>& values) {
  Setting list{Setting::Kind::list};
  for (const T& value : values) list.items.push_back(to_setting(value));
  return list;
}

template <class T, std::size_t N>
void from_setting(const Setting& setting, std::array<T, N>& values) {
  if (setting.list().size() != N) setting.refuse("a list of " + std::to_string(N) + " values");
  for (std::size_t i = 0; i < N; ++i) from_setting(setting.list()[i], values[i]);
}
template <class T, std::size_t N>
Setting to_setting(const std::array<T, N>& values) {
  return to_setting(std::vector(values.begin(), values.end()));
}

template <class T>
Field& Fields::add(std::string name, T& member, std::string help) {
  Field& field = append(
      std::move(name), std::move(help), &member,
      [](const void* from) { return to_setting(*static_cast<const T*>(from)); },
      [](const Setting& value, void* to) { from_setting(value, *static_cast<T*>(to)); });
  if constexpr (std::same_as<T, bool> || std::same_as<T, std::optional<bool>>)
    field.choices = {{"false", 0}, {"true", 1}};
  return field;
}

}  // namespace stretto
