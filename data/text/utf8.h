#pragma once

#include <string>
#include <string_view>

namespace stretto::detail {

constexpr char32_t kReplacementCharacter = 0xFFFD;

void append_utf8(std::string& text, char32_t code);
std::string to_utf8(std::u32string_view codes);
// Each broken sequence becomes one U+FFFD, as in Python and Rust.
std::u32string from_utf8(std::string_view bytes);

struct Utf8Survey {
  std::size_t first_invalid = std::string_view::npos;
  bool has_valid_multibyte = false;

  explicit Utf8Survey(std::string_view bytes);
  bool is_valid() const { return first_invalid == std::string_view::npos; }
};

}  // namespace stretto::detail
