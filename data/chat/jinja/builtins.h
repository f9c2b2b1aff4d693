// What a template can call.
#pragma once

#include <ctime>

#include "data/chat/jinja/value.h"

namespace stretto::jinja {

struct Call {
  Value self;  // what a filter, a test or a method is applied to
  Values arguments;
  const std::tm* now = nullptr;

  // Undefined if it was left out.
  Value operator[](std::size_t i) const { return i < arguments.size() ? arguments[i] : Value(); }
};

struct Builtin {
  enum class Kind : std::uint8_t { filter, test, method, function };

  std::string_view name;
  std::string_view parameters;  // their names, with spaces between
  Value (*run)(const Call& call);
};

// Null if there is none.
const Builtin* find_builtin(Builtin::Kind kind, std::string_view name);
// The same, but it refuses the name.
const Builtin& builtin_named(Builtin::Kind kind, std::string_view name);

}  // namespace stretto::jinja
