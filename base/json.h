// JSON. Only json.cpp compiles the parser and the writer, which keeps builds quick.
#pragma once

#include <nlohmann/json.hpp>

#include "stretto/base/setting.h"

namespace stretto::detail {

using Json = nlohmann::json;

// Throws ValueError if the text is malformed, or nested deep enough to endanger the stack.
Json parse_json(std::string_view text);
// The same, but gives null instead.
Json try_parse_json(std::string_view text);
// The same as a Setting, whose maps keep the order of their keys. Its items have no paths.
Setting parse_json_in_order(std::string_view text);
// On one line unless indented. Bytes that aren't UTF-8 become U+FFFD.
std::string dump_json(const Json& json, int indent = -1);

}  // namespace stretto::detail
