// BERT's tokenizer: how it normalises, where it cuts words, and how it spells them.
#include <algorithm>

#include "data/text/parts.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

// The blocks of Han ideographs that BERT treats as words of one character.
bool is_chinese(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kBlocks = {{{0x3400, 0x4DBF},
                                                                     {0x4E00, 0x9FFF},
                                                                     {0xF900, 0xFAFF},
                                                                     {0x20000, 0x2A6DF},
                                                                     {0x2A700, 0x2B81F},
                                                                     {0x2B920, 0x2CEAF},
                                                                     {0x2F800, 0x2FA1F}}};
  return code >= kBlocks[0].first && std::any_of(kBlocks.begin(), kBlocks.end(), [&](auto block) {
           return code >= block.first && code <= block.second;
         });
}

bool is_unwanted(char32_t code, CharacterKind kind) {
  return kind == CharacterKind::control || code == kReplacementCharacter || code == '\v' ||
         code == '\f' || code == 0x85;
}

// ASCII's symbols, such as $ and +, count too.
bool is_punctuation(char32_t code, CharacterKind kind) {
  return kind == CharacterKind::punctuation || (code < 0x80 && kind == CharacterKind::other);
}

bool is_inside_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// Takes the longest known piece each time. A word that can't be spelt is one unknown token.
class WordPiece {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceSettings settings)
      : first_pieces_(std::move(vocabulary)), settings_(std::move(settings)) {
    for (const auto& [token, id] : first_pieces_) {
      longest_ = std::max(longest_, token.size());
      if (token.starts_with(settings_.continuation))
        later_pieces_.emplace(token.substr(settings_.continuation.size()), id);
    }
  }

  void operator()(std::u32string_view word, Ids& ids) const {
    const std::size_t before = ids.size();
    if (word.size() <= settings_.max_characters && spell(to_utf8(word), ids)) return;
    ids.resize(before);
    ids.push_back(settings_.unknown_id);
  }

 private:
  bool spell(std::string_view rest, Ids& ids) const {
    for (const Vocabulary* pieces = &first_pieces_; !rest.empty(); pieces = &later_pieces_) {
      auto found = pieces->end();
      for (std::size_t size = std::min(rest.size(), longest_); size > 0 && found == pieces->end();
           --size) {
        if (size == rest.size() || !is_inside_character(rest[size]))
          found = pieces->find(rest.substr(0, size));
      }
      if (found == pieces->end()) return false;
      ids.push_back(found->second);
      rest.remove_prefix(found->first.size());
    }
    return true;
  }

  Vocabulary first_pieces_;
  Vocabulary later_pieces_;
  WordPieceSettings settings_;
  std::size_t longest_ = 0;
};

}  // namespace

void BertNormalizer::operator()(std::u32string& text) const {
  std::u32string spaced;
  spaced.reserve(text.size());
  for (const char32_t code : text) {
    const CharacterKind kind = kind_of(code);
    if (clean_text && is_unwanted(code, kind)) continue;
    if (handle_chinese_chars && is_chinese(code)) spaced += {U' ', code, U' '};
    else spaced += clean_text && kind == CharacterKind::space ? U' ' : code;
  }
  text = std::move(spaced);
  if (strip_accents) {
    normalize_form(text, false, false);
    std::erase_if(
        text, [](char32_t code) { return code >= 0x80 && kind_of(code) == CharacterKind::accent; });
  }
  if (lowercase) lower_case(text);
}

void split_like_bert(std::u32string_view text, bool /*is_first*/, const WordSink& sink) {
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const CharacterKind kind = kind_of(text[at]);
    if (kind != CharacterKind::space && !is_punctuation(text[at], kind)) continue;
    if (at > start) sink(text.substr(start, at - start));
    if (kind != CharacterKind::space) sink(text.substr(at, 1));
    start = at + 1;
  }
  if (start < text.size()) sink(text.substr(start));
}

WordModel word_piece(Vocabulary vocabulary, const WordPieceSettings& settings) {
  return WordPiece(std::move(vocabulary), settings);
}

}  // namespace stretto::detail
