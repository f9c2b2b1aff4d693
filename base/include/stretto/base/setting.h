// A tree of values as people write them in a recipe or a config.json. Every error names the
// dotted key.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/base/error.h"

namespace stretto {

/// Null, a scalar, a list or a map. A scalar is text until someone asks for it as a type.
struct Setting {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;            ///< A scalar's.
  std::vector<Setting> items;  ///< A list's or a map's.
  std::string key;             ///< Its name in its parent map.
  std::string path;            ///< Such as "optimizer.lr".
  bool is_string = false;      ///< Whether JSON has it in quotes.

  /// A scalar that JSON writes as it is: a number, "true" or "false".
  static Setting scalar(std::string value) { return {Kind::scalar, std::move(value), {}, {}, {}}; }

  bool is_null() const { return kind == Kind::null; }
  bool is_map() const { return kind == Kind::map; }
  /// A map's entry, or null.
  const Setting* find(const std::string& name) const;
  /// A map's entry, which must be there.
  const Setting& operator[](const std::string& name) const;
  /// A map's entry, added if it is missing.
  Setting& entry(const std::string& name);
  /// Takes another's contents, but keeps its own place in the tree.
  void assign(Setting value);

  /// These throw ValueError if the value is not of their type.
  const std::string& string() const;
  bool boolean() const;
  double real() const;
  std::int64_t integer(std::int64_t least = 0) const;
  std::int64_t bytes() const;  ///< From a size such as 512MiB or 2GB.
  /// A list's items. Null is an empty list, and any other value a list of one.
  std::vector<Setting> list() const;

  /// The first part of this that differs from `other`, or null. Numbers are compared by value.
  const Setting* first_difference(const Setting& other) const;

  /// Throws "KEY must be `expected`; got VALUE."
  [[noreturn]] void refuse(const std::string& expected) const;

  /// Calls `make`, and puts this key's name in front of any InputError that it throws.
  template <class Make>
  auto naming_errors(Make make) const {
    try {
      return make();
    } catch (const InputError& error) {
      if (std::string_view(error.what()).starts_with(path)) throw;
      throw ValueError(path + ": " + error.what());
    }
  }
};

/// On one line, in YAML's flow style.
std::string to_string(const Setting& setting);
/// Throws ValueError if the text is not JSON.
Setting parse_json_setting(std::string_view text);
/// Indented, with each map's keys in alphabetical order.
std::string to_json(const Setting& setting);

/// Throws "unknown WHAT 'PREFIXname'", with the choices, and the nearest of them if one is near.
[[noreturn]] void refuse_unknown(const std::string& what, const std::string& name,
                                 const std::vector<std::string>& known,
                                 const std::string& prefix = "");

}  // namespace stretto
