#include <algorithm>

#include "data/text/parts.h"
#include "data/text/unicode.h"

namespace stretto::detail {
namespace {

bool is_space(char32_t code) { return kind_of(code) == CharacterKind::space; }

bool is_word_character(char32_t code) {
  const CharacterKind kind = kind_of(code);
  return code == '_' || kind == CharacterKind::letter || kind == CharacterKind::number ||
         kind == CharacterKind::accent;
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.content.empty()) return;
  std::vector<AddedToken>& list = by_first_[token.content[0] % by_first_.size()];
  const auto shorter = std::find_if(list.begin(), list.end(), [&](const AddedToken& other) {
    return other.content.size() < token.content.size();
  });
  list.insert(shorter, std::move(token));
}

const AddedToken* AddedTokens::match(std::u32string_view text, std::size_t at) const {
  for (const AddedToken& token : by_first_[text[at] % by_first_.size()]) {
    if (!text.substr(at).starts_with(token.content)) continue;
    const std::size_t end = at + token.content.size();
    const bool is_inside_word = (at > 0 && is_word_character(text[at - 1])) ||
                                (end < text.size() && is_word_character(text[end]));
    return token.single_word && is_inside_word ? nullptr : &token;
  }
  return nullptr;
}

void AddedTokens::split(std::u32string_view text, bool skips_special, Ids& ids,
                        const WordSink& between) const {
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* token = match(text, at);
    if (token == nullptr || (skips_special && token->is_special)) {
      at += token == nullptr ? 1 : token->content.size();
      continue;
    }
    std::size_t end = at;
    while (token->lstrip && end > start && is_space(text[end - 1])) --end;
    if (end > start) between(text.substr(start, end - start));
    ids.push_back(token->id);
    at += token->content.size();
    while (token->rstrip && at < text.size() && is_space(text[at])) ++at;
    start = at;
  }
  if (start < text.size()) between(text.substr(start));
}

}  // namespace stretto::detail
