#pragma once

#include <cstdlib>
#include <string>

namespace stretto::detail {

// The first of these variables that is set, or else "".
inline std::string environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return "";
}

inline std::string user_cache_folder() {
  const std::string chosen = environment({"XDG_CACHE_HOME"});
  return chosen.empty() ? environment({"HOME", "PWD"}) + "/.cache" : chosen;
}

}  // namespace stretto::detail
