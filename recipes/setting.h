// A recipe as a tree of text, and its values as types. Every error names the dotted key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/format.h"
#include "stretto/optim/time.h"

namespace stretto::recipe {

struct Setting {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;            // a scalar's
  std::vector<Setting> items;  // a list's or a map's
  std::string key;             // its name in its parent map
  std::string path;            // such as "optimizer.lr"

  static Setting scalar(std::string value) { return {Kind::scalar, std::move(value)}; }

  bool is_null() const { return kind == Kind::null; }
  bool is_map() const { return kind == Kind::map; }
  const Setting* find(const std::string& name) const;
  // A map's entry, which must be there.
  const Setting& operator[](const std::string& name) const;
  // A map's entry, added if it is missing.
  Setting& entry(const std::string& name);
  // Takes another's contents, but keeps its own place in the tree.
  void assign(Setting value);

  const std::string& string() const;
  bool boolean() const;
  double real() const;
  int64_t integer(int64_t least = 0) const;
  // A size such as 512MiB or 2GB.
  int64_t bytes() const;
  Time time() const;
  // A list's items; any other value counts as a list of one.
  std::vector<Setting> list() const;
  std::vector<double> reals() const;
  std::vector<std::string> strings() const;
  std::optional<double> optional_real() const {
    return is_null() ? std::nullopt : std::optional(real());
  }

  template <class Value>
  Value choice(const std::vector<std::pair<std::string, Value>>& choices) const {
    std::vector<std::string> names;
    for (const auto& [name, value] : choices) {
      if (name == text) return value;
      names.push_back(name);
    }
    refuse("one of " + join(names));
  }

  // The first part of this that differs from `other`, or null. Numbers are compared by value.
  const Setting* first_difference(const Setting& other) const;

  [[noreturn]] void refuse(const std::string& expected) const;

  // Calls `make`, and puts this key's name in front of any complaint about its input.
  template <class Make>
  auto naming_errors(Make make) const {
    try {
      return make();
    } catch (const InputError& error) {
      if (std::string_view(error.what()).starts_with(path)) throw;
      fail<ValueError>("{}: {}", path, error.what());
    }
  }
};

// `source` names the text in errors.
Setting parse_yaml(const std::string& text, const std::string& source);
std::string to_yaml(const Setting& setting, bool on_one_line = false);

}  // namespace stretto::recipe
