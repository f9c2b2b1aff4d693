#define FMT_HEADER_ONLY
#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // std::locale would add 400 KB to a static program
#include "base/format.h"

#include <cxxabi.h>
#include <fmt/format.h>

namespace stretto {

std::string detail::format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string join(const std::vector<std::string>& parts, const char* separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string some_of(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return join(names);
  return formatted("{}, and {} more", join({names.data(), names.data() + most}),
                   names.size() - most);
}

std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = plain ? plain.get() : type.name();
  return name.substr(name.rfind(':', name.find('<')) + 1);
}

std::string json_quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ')
      quoted += formatted("\\u{:04x}", static_cast<int>(letter));
    else quoted += letter;
  }
  return quoted + '"';
}

}  // namespace stretto
