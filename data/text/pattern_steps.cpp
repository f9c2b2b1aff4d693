// The normalizers and pre-tokenizers that look for a pattern.
#include <algorithm>

#include "data/text/parts.h"

namespace stretto::detail {
namespace {

bool joins_previous(Delimiter delimiter, bool was_match, bool is_match) {
  switch (delimiter) {
    case Delimiter::merged_with_previous: return is_match && !was_match;
    case Delimiter::merged_with_next: return was_match && !is_match;
    case Delimiter::contiguous: return was_match == is_match;
    case Delimiter::isolated:
    case Delimiter::removed: break;
  }
  return false;
}

}  // namespace

Normalizer replace_pattern(const Pattern& pattern, const std::u32string& content) {
  return [=](std::u32string& text) {
    std::u32string replaced;
    pattern.partition(text, [&](std::u32string_view piece, bool is_match) {
      replaced += is_match ? std::u32string_view(content) : piece;
    });
    text = std::move(replaced);
  };
}

WordSplitter split_at_pattern(const Pattern& pattern, Delimiter delimiter, bool invert) {
  return [=](std::u32string_view text, bool /*is_first*/, const WordSink& sink) {
    std::size_t start = 0;
    std::size_t end = 0;
    bool was_match = false;
    const auto finish_word = [&] {
      if (end > start && !(was_match && delimiter == Delimiter::removed))
        sink(text.substr(start, end - start));
      start = end;
    };
    pattern.partition(text, [&](std::u32string_view piece, bool is_match) {
      if (!joins_previous(delimiter, was_match, is_match != invert)) finish_word();
      end += piece.size();
      was_match = is_match != invert;
    });
    finish_word();
  };
}

WordSplitter mark_spaces(char32_t mark, LeadingSpace leading) {
  return [=](std::u32string_view text, bool is_first, const WordSink& sink) {
    std::u32string marked(text);
    std::ranges::replace(marked, U' ', mark);
    const bool leads =
        leading == LeadingSpace::always || (leading == LeadingSpace::first && is_first);
    if (leads && !marked.starts_with(mark)) marked.insert(0, 1, mark);
    sink(marked);
  };
}

}  // namespace stretto::detail
