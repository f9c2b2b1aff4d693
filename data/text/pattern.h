// The regular expressions of a tokenizer.json, through PCRE2.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace stretto::detail {

// Copies share the compiled code, and any thread may use one.
class Pattern {
 public:
  enum class Syntax : std::uint8_t { regex, literal };
  using PieceSink = std::function<void(std::u32string_view piece, bool is_match)>;

  // Throws ValueError if it is malformed.
  explicit Pattern(std::string source, Syntax syntax = Syntax::regex);

  // Hands over all of the text in order, as matches and the stretches between them. Throws
  // ValueError if the pattern backtracks without end.
  void partition(std::u32string_view text, const PieceSink& sink) const;

 private:
  std::string source_;
  std::shared_ptr<void> code_;
};

}  // namespace stretto::detail
