// What tokenizers need to know about characters.
#pragma once

#include <cstdint>
#include <string>

namespace stretto::detail {

enum class CharacterKind : std::uint8_t {
  letter,
  number,
  space,
  punctuation,
  accent,
  control,
  other
};

// Throws if this build has no Unicode tables.
void require_unicode();

CharacterKind kind_of(char32_t code);
std::size_t first_grapheme_length(std::u32string_view text);
void lower_case(std::u32string& text);
// NFD, NFKD, NFC or NFKC.
void normalize_form(std::u32string& text, bool compose, bool compatible);

}  // namespace stretto::detail
