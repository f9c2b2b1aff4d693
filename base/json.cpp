#include "base/json.h"

#include "base/format.h"

namespace stretto::detail {
namespace {

constexpr int kMaxNesting = 32;

bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '"') is_quoted = !is_quoted;
    else if (is_quoted) i += text[i] == '\\' ? 1 : 0;
    else if (text[i] == '[' || text[i] == '{') ++depth;
    else if (text[i] == ']' || text[i] == '}') --depth;
  }
  return depth > kMaxNesting;
}

}  // namespace

Json parse_json(std::string_view text) {
  if (is_too_deep(text)) fail<ValueError>("its JSON is nested more than {} deep", kMaxNesting);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    fail<ValueError>("its JSON is damaged: {}", error.what());
  }
}

Json try_parse_json(std::string_view text) {
  try {
    return parse_json(text);
  } catch (const ValueError&) {
    return nullptr;
  }
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stretto::detail
