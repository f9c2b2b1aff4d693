#include "data/text/unicode.h"

#include "base/format.h"
#include "build_config.h"

#if STRETTO_HAS_UTF8PROC && STRETTO_HAS_PCRE2
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace stretto::detail {
namespace {

using Code = utf8proc_int32_t;

int combining_class(Code code) {
  return code < 0x300 ? 0 : utf8proc_get_property(code)->combining_class;
}

// utf8proc's own ordering is quadratic in a run of marks.
void order_marks(std::vector<Code>& codes) {
  const auto is_mark = [](Code code) { return combining_class(code) != 0; };
  for (auto run = codes.begin(); (run = std::find_if(run, codes.end(), is_mark)) != codes.end();) {
    const auto end = std::find_if_not(run, codes.end(), is_mark);
    std::stable_sort(run, end,
                     [](Code a, Code b) { return combining_class(a) < combining_class(b); });
    run = end;
  }
}

}  // namespace

void require_unicode() {}

CharacterKind kind_of(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return CharacterKind::space;
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  const auto is_within = [&](int first, int last) { return category >= first && category <= last; };
  if (is_within(UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO)) return CharacterKind::letter;
  if (is_within(UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP)) return CharacterKind::space;
  if (is_within(UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO)) return CharacterKind::number;
  if (is_within(UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO)) return CharacterKind::punctuation;
  if (is_within(UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)) return CharacterKind::control;
  return category == UTF8PROC_CATEGORY_MN ? CharacterKind::accent : CharacterKind::other;
}

std::size_t first_grapheme_length(std::u32string_view text) {
  utf8proc_int32_t state = 0;
  std::size_t length = 1;
  while (length < text.size() &&
         !utf8proc_grapheme_break_stateful(static_cast<Code>(text[length - 1]),
                                           static_cast<Code>(text[length]), &state))
    ++length;
  return length;
}

void lower_case(std::u32string& text) {
  std::u32string lower;
  lower.reserve(text.size());
  for (const char32_t code : text) {
    lower += static_cast<char32_t>(utf8proc_tolower(static_cast<Code>(code)));
    if (code == U'\u0130') lower += U'\u0307';  // the one letter that becomes two
  }
  text = std::move(lower);
}

void normalize_form(std::u32string& text, bool compose, bool compatible) {
  if (std::all_of(text.begin(), text.end(), [](char32_t code) { return code < 0x80; })) return;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<Code> codes;
  std::array<Code, 32> parts{};  // the longest decomposition has 18
  for (const char32_t code : text) {
    const auto count = utf8proc_decompose_char(static_cast<Code>(code), parts.data(), parts.size(),
                                               options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  order_marks(codes);
  if (compose) codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  text.assign(codes.begin(), codes.end());
}

}  // namespace stretto::detail

#else

namespace stretto::detail {

void require_unicode() {
  fail<ValueError>(
      "this build has no tokenizers. Install utf8proc and PCRE2, and build with "
      "-Dtokenizers=enabled.");
}

CharacterKind kind_of(char32_t /*code*/) {
  require_unicode();
  return CharacterKind::other;
}
std::size_t first_grapheme_length(std::u32string_view /*text*/) {
  require_unicode();
  return 1;
}
void lower_case(std::u32string& /*text*/) { require_unicode(); }
void normalize_form(std::u32string& /*text*/, bool /*compose*/, bool /*compatible*/) {
  require_unicode();
}

}  // namespace stretto::detail

#endif
