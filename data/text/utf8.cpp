#include "data/text/utf8.h"

#include <cstdint>
#include <optional>

namespace stretto::detail {
namespace {

// Reads one character, or as much as could have begun one.
std::optional<char32_t> take(std::string_view bytes, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(bytes[at++]);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return std::nullopt;
  const int extra = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  // The second byte's range rules out overlong forms, surrogates and codes beyond U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x3FU >> extra);
  for (int i = 0; i < extra; ++i, ++at, low = 0x80, high = 0xBF) {
    const unsigned byte = at < bytes.size() ? static_cast<unsigned char>(bytes[at]) : 0;
    if (byte < low || byte > high) return std::nullopt;
    code = code << 6U | (byte & 0x3FU);
  }
  return code;
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  const int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((extra == 0 ? 0 : 0xFF80U >> extra) | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3FU));
}

std::string to_utf8(std::u32string_view codes) {
  std::string text;
  for (const char32_t code : codes) append_utf8(text, code);
  return text;
}

std::u32string from_utf8(std::string_view bytes) {
  std::u32string codes;
  codes.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size();)
    codes += take(bytes, at).value_or(kReplacementCharacter);
  return codes;
}

Utf8Survey::Utf8Survey(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t start = at;
    if (take(bytes, at)) has_valid_multibyte |= at > start + 1;
    else if (is_valid()) first_invalid = start;
  }
}

}  // namespace stretto::detail
