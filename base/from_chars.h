// std::from_chars, for doubles too where the standard library lacks that, as Emscripten's does.
#pragma once

#include <charconv>
#ifndef __cpp_lib_to_chars
#include <fast_float/fast_float.h>
#endif

namespace stretto::detail {

using std::from_chars;

#ifndef __cpp_lib_to_chars
inline std::from_chars_result from_chars(const char* first, const char* last, double& value) {
  const auto [end, error] = fast_float::from_chars(first, last, value);
  return {end, error};
}
#endif

}  // namespace stretto::detail
