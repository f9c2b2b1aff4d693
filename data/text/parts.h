// A tokenizer's steps, in order: find the added tokens, normalise the rest, cut that into words,
// turn each word into ids, and put the special tokens around them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stretto::detail {

using Ids = std::vector<std::int64_t>;

struct HashOfText : std::hash<std::string_view> {
  using is_transparent = void;
};
using Vocabulary = std::unordered_map<std::string, std::int32_t, HashOfText, std::equal_to<>>;

using Normalizer = std::function<void(std::u32string& text)>;
using WordSink = std::function<void(std::u32string_view word)>;
using WordSplitter = std::function<void(std::u32string_view text, const WordSink& sink)>;
using WordModel = std::function<void(std::u32string_view word, Ids& ids)>;

// A token that is looked for in the text before anything else, such as [MASK].
struct AddedToken {
  std::u32string content;
  std::int32_t id = 0;
  bool single_word = false;
  bool lstrip = false;  // whether it swallows the spaces before it
  bool rstrip = false;
};

// Finds the leftmost token, and there the longest.
class AddedTokens {
 public:
  void add(AddedToken token);
  // Appends the tokens' ids, and hands each stretch between them to `between`.
  void split(std::u32string_view text, Ids& ids, const WordSink& between) const;

 private:
  const AddedToken* match(std::u32string_view text, std::size_t at) const;
  std::array<std::vector<AddedToken>, 256> by_first_;  // by the low byte; the longest first
};

// A place in an encoding: the ids of text 0 or 1, or else one special id.
struct Piece {
  int text = -1;
  std::int32_t id = 0;
  std::uint8_t type = 0;
};

struct TokenizerParts {
  std::string json;
  std::vector<std::string> tokens;  // by id, as the bytes that they stand for
  Vocabulary ids;
  std::vector<bool> is_special;

  AddedTokens added_raw;
  AddedTokens added_normalized;
  std::vector<Normalizer> normalizers;
  WordSplitter split_words;
  WordModel encode_word;
  std::vector<Piece> single = {{0}};
  std::vector<Piece> pair = {{0}, {1, 0, 1}};

  bool is_byte_level = false;
  std::string continuation;  // what begins a WordPiece token inside a word
};

// Throws ValueError for a step that Stretto doesn't have.
TokenizerParts parse_tokenizer(std::string json);

struct BertNormalizer {
  bool clean_text;
  bool handle_chinese_chars;
  bool strip_accents;
  bool lowercase;

  void operator()(std::u32string& text) const;
};

// At spaces, with each punctuation mark a word of its own.
void split_like_bert(std::u32string_view text, const WordSink& sink);
// Runs of letters, of numbers and of other marks, each with the space before it.
void split_like_gpt2(std::u32string_view text, const WordSink& sink);

struct WordPieceSettings {
  std::int32_t unknown_id;
  std::string continuation;
  std::size_t max_characters;
};
WordModel word_piece(Vocabulary vocabulary, const WordPieceSettings& settings);

// The bytes that a token of a byte-level vocabulary spells with printable characters.
std::string bytes_of_token(std::string_view token);
using Merges = std::vector<std::pair<std::string, std::string>>;
// Both arguments hold bytes. With `ignore_merges`, a word that is in the vocabulary is one token.
WordModel byte_pair(const Vocabulary& vocabulary, const Merges& merges, bool ignore_merges);

}  // namespace stretto::detail
