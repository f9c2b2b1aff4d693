#include "base/base64.h"

#include "base/format.h"

namespace stretto::detail {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  unsigned bits = 0;
  unsigned held = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (held += 8; held >= 6;) text += kAlphabet[bits >> (held -= 6) & 63U];
  }
  if (held > 0) text += kAlphabet[bits << (6 - held) & 63U];
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  unsigned bits = 0;
  unsigned held = 0;
  for (const char letter : text.substr(0, text.find('='))) {
    const std::size_t digit = kAlphabet.find(letter);
    if (digit == std::string_view::npos)
      fail<ValueError>("some text that should be base64 is not.");
    bits = bits << 6U | static_cast<unsigned>(digit);
    held += 6;
    if (held >= 8) bytes += static_cast<char>(bits >> (held -= 8));
  }
  return bytes;
}

}  // namespace stretto::detail
