#include "base/escaping.h"

#include <algorithm>

#include "base/format.h"
#include "base/from_chars.h"

namespace stretto::detail {

std::string escaped_controls(std::string_view text, std::string_view kept) {
  std::string safe;
  safe.reserve(text.size());
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at != end; ++at) {
    const auto byte = static_cast<unsigned char>(*at);
    // U+0080 to U+009F are controls too.
    if (byte == 0xC2 && at + 1 != end && static_cast<unsigned char>(at[1]) >> 5U == 4)
      safe += formatted("\\x{:02x}", static_cast<unsigned char>(*++at));
    else if ((byte >= ' ' && byte != 0x7F) || kept.find(*at) != std::string_view::npos) safe += *at;
    else safe += *at == '\n' ? "\\n" : formatted("\\x{:02x}", byte);
  }
  return safe;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char byte) { return static_cast<unsigned char>(byte) < 0x80; });
}

std::string csv_cell(const std::string& text) {
  double number = 0;
  const bool is_number =
      stretto::detail::from_chars(text.data(), text.data() + text.size(), number).ptr ==
      text.data() + text.size();
  std::string cell = escaped_controls(text, "\n\t");
  if (!is_number && text.find_first_of("=+-@\t") == text.find_first_not_of(" \n"))
    cell.insert(0, "'");
  if (cell.find_first_of(",;\"\n\t") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace stretto::detail
