#include "data/text/pattern.h"

#include "base/format.h"
#include "build_config.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

#if STRETTO_HAS_PCRE2
#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

#include <algorithm>
#include <array>

namespace stretto::detail {
namespace {

PCRE2_SPTR code_units(std::u32string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  const int length = pcre2_get_error_message(error, message.data(), message.size());
  return to_utf8(std::u32string(message.begin(), message.begin() + std::max(length, 0)));
}

// The files are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's has U+180E too.
std::u32string with_unicode_spaces(std::u32string_view regex) {
  std::u32string result;
  while (!regex.empty()) {
    const std::u32string_view item = regex.substr(0, regex[0] == '\\' ? 2 : 1);
    if (item == U"\\s") result += U"\\p{White_Space}";
    else if (item == U"\\S") result += U"\\P{White_Space}";
    else result += item;
    regex.remove_prefix(item.size());
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string source, Syntax syntax) : source_(std::move(source)) {
  const bool is_literal = syntax == Syntax::literal;
  const std::u32string text =
      is_literal ? from_utf8(source_) : with_unicode_spaces(from_utf8(source_));
  int error = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code =
      pcre2_compile(code_units(text), text.size(),
                    PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE), &error,
                    &place, nullptr);
  if (code == nullptr)
    fail<ValueError>("its pattern {} is malformed: {}.", json_quoted(source_),
                     pcre2_message(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // if this fails, the interpreter runs instead
}

void Pattern::partition(std::u32string_view text, const PieceSink& sink) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto search = [&](std::size_t from, std::uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()), code_units(text), text.size(),
                       from, options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  };
  std::size_t done = 0;
  for (std::size_t from = 0; from < text.size();) {
    int status = search(from, 0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(from, PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0)
      fail<ValueError>("the tokenizer's pattern {} fails on this text: {}.", json_quoted(source_),
                       pcre2_message(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    const std::size_t begin = bounds[0];
    const std::size_t end = bounds[1];
    if (begin > done) sink(text.substr(done, begin - done), false);
    sink(text.substr(begin, end - begin), true);
    done = end;
    from = end > begin ? end : end + 1;
  }
  if (done < text.size()) sink(text.substr(done), false);
}

}  // namespace stretto::detail

#else

namespace stretto::detail {

Pattern::Pattern(std::string source, Syntax /*syntax*/) : source_(std::move(source)) {
  require_unicode();
}

void Pattern::partition(std::u32string_view /*text*/, const PieceSink& /*sink*/) const {
  require_unicode();
}

}  // namespace stretto::detail

#endif
