#pragma once

#include <string>
#include <string_view>

namespace stretto::detail {

std::string to_base64(std::string_view bytes);
// Throws ValueError at a character that is not of the alphabet.
std::string from_base64(std::string_view text);

}  // namespace stretto::detail
