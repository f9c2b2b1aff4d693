#include "base/json.h"

#include <utility>

#include "base/format.h"
#include "stretto/base/setting.h"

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

Setting as_setting(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_string()) return {.kind = Setting::Kind::scalar, .text = json, .is_string = true};
  if (json.is_primitive()) return Setting::scalar(dump_json(json));
  Setting parent{json.is_object() ? Setting::Kind::map : Setting::Kind::list};
  for (const auto& [key, value] : json.items())
    parent.items.emplace_back(as_setting(value)).key = json.is_object() ? key : "";
  return parent;
}

Json as_json(const Setting& setting) {
  if (setting.is_null()) return nullptr;
  if (setting.kind == Setting::Kind::scalar) {
    const Json plain = setting.is_string ? Json() : try_parse_json(setting.text);
    return plain.is_number() || plain.is_boolean() ? plain : Json(setting.text);
  }
  Json parent = setting.is_map() ? Json::object() : Json::array();
  for (const Setting& item : setting.items) {
    if (setting.is_map()) parent[item.key] = as_json(item);
    else parent.push_back(as_json(item));
  }
  return parent;
}

Json parse_watched(std::string_view text, const Json::parser_callback_t& watch) {
  if (is_too_deep(text)) fail<ValueError>("its JSON is nested more than {} deep", kMaxNesting);
  try {
    return Json::parse(text, watch);
  } catch (const Json::exception& error) {
    fail<ValueError>("its JSON is damaged: {}", error.what());
  }
}

}  // namespace

Json parse_json(std::string_view text) { return parse_watched(text, nullptr); }

Setting parse_json_in_order(std::string_view text) {
  using enum Json::parse_event_t;
  std::vector<Setting> open(1);  // the containers that the parser is in, under a root
  std::string name;
  parse_watched(text, [&](int /*depth*/, Json::parse_event_t event, const Json& json) {
    if (event == key) {
      name = json;
    } else if (event == object_start || event == array_start) {
      open.push_back({.kind = event == object_start ? Setting::Kind::map : Setting::Kind::list,
                      .key = std::exchange(name, "")});
    } else if (event == value) {
      open.back().items.emplace_back(as_setting(json)).key = std::exchange(name, "");
    } else {
      open.end()[-2].items.push_back(std::move(open.back()));
      open.pop_back();
    }
    return true;
  });
  return std::move(open[0].items[0]);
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

stretto::Setting stretto::parse_json_setting(std::string_view text) {
  Setting root;
  root.assign(detail::as_setting(detail::parse_json(text)));
  return root;
}

std::string stretto::to_json(const Setting& setting) {
  return detail::dump_json(detail::as_json(setting), 2) + "\n";
}
