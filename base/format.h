// Builds messages with fmt. Only format.cpp compiles fmt's engine, which keeps builds quick.
#pragma once

#define FMT_ASSERT(condition, message) static_cast<void>(0)  // it would need libfmt at link time
#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <typeinfo>
#include <vector>

#include "stretto/base/error.h"

namespace stretto {
namespace detail {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

// Shapes, dtypes and the like print through their own to_string. Plain numbers must not: they
// would convert to some other type that has one.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (!std::is_arithmetic_v<T> && requires { to_string(value); }) return to_string(value);
  else return value;
}

template <class T>
using Printable = decltype(printable(std::declval<T>()));

}  // namespace detail

template <class... Args>
std::string formatted(fmt::format_string<detail::Printable<Args>...> pattern, const Args&... args) {
  return [&](const auto&... values) {
    return detail::format_arguments(pattern, fmt::make_format_args(values...));
  }(detail::printable(args)...);
}

template <class ErrorType, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(
    fmt::format_string<detail::Printable<Args>...> pattern, const Args&... args) {
  throw ErrorType(formatted<Args...>(pattern, args...));
}

inline double mebibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }
std::string join(const std::vector<std::string>& parts, const char* separator = ", ");
// The first few, and how many more there are.
std::string some_of(const std::vector<std::string>& names, std::size_t most = 10);
// A class's name without its namespaces.
std::string class_name(const std::type_info& type);
// As a JSON string.
std::string json_quoted(const std::string& text);

}  // namespace stretto
