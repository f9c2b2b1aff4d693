// For those who read a tokenizer.json's parts.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace stretto::detail {

template <class T>
T value_or(const Json& object, const char* key, T fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : fallback;
}

inline std::string type_of(const Json& step) { return value_or<std::string>(step, "type", "none"); }

// A step that may be absent, or a Sequence that lists several under `list_key`.
std::vector<Json> steps_of(const Json& document, const char* key, const char* list_key);
// A merge is two tokens, or in older files one string with a space between them.
std::pair<std::string, std::string> split_merge(const Json& merge);

}  // namespace stretto::detail
