// A tokenizer's steps, in order: find the added tokens, normalise the rest, cut that into words,
// turn each word into ids, and put the special tokens around them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/text/pattern.h"
#include "stretto/base/setting.h"

namespace stretto::detail {

using Ids = std::vector<std::int64_t>;

struct HashOfText : std::hash<std::string_view> {
  using is_transparent = void;
};
using Vocabulary = std::unordered_map<std::string, std::int32_t, HashOfText, std::equal_to<>>;

using Normalizer = std::function<void(std::u32string& text)>;
using WordSink = std::function<void(std::u32string_view word)>;
// `is_first` says that nothing precedes this text.
using WordSplitter =
    std::function<void(std::u32string_view text, bool is_first, const WordSink& sink)>;
using WordModel = std::function<void(std::u32string_view word, Ids& ids)>;

// A token that is looked for in the text before anything else, such as [MASK].
struct AddedToken {
  std::u32string content;
  std::int32_t id = 0;
  bool single_word = false;
  bool lstrip = false;  // whether it swallows the spaces before it
  bool rstrip = false;
  bool is_special = false;
};

// Finds the leftmost token, and there the longest.
class AddedTokens {
 public:
  void add(AddedToken token);
  // Appends the tokens' ids, and hands each stretch between them to `between`.
  void split(std::u32string_view text, bool skips_special, Ids& ids, const WordSink& between) const;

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

enum class ModelKind : std::uint8_t {
  word_piece,
  byte_pairs,       // BPE over bytes, as in GPT-2, Llama 3 and Qwen
  character_pairs,  // BPE over characters, as SentencePiece has it for Llama 2, Mistral and Gemma
  unigram,          // as XLM-RoBERTa has it
};

struct TokenizerParts {
  std::string json;
  Setting settings;
  std::vector<std::string> tokens;  // by id, as the bytes that they stand for
  Vocabulary ids;
  std::vector<bool> is_special;

  AddedTokens added_raw;
  AddedTokens added_normalized;
  std::vector<Normalizer> normalizers;
  std::vector<WordSplitter> splitters;  // each cuts the words of the one before it
  WordModel encode_word;
  std::vector<Piece> single = {{0}};
  std::vector<Piece> pair = {{0}, {1, 0, 1}};

  ModelKind kind = ModelKind::word_piece;
  bool splits_special_tokens = false;
  bool cuts_left = false;             // whether a long text loses its start, and not its end
  std::string continuation;           // what begins a WordPiece token inside a word
  bool strips_leading_space = false;  // whether decoding drops the space that encoding put first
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
void split_like_bert(std::u32string_view text, bool is_first, const WordSink& sink);

Normalizer replace_pattern(const Pattern& pattern, const std::u32string& content);

// What becomes of a match that parts two words.
enum class Delimiter : std::uint8_t {
  isolated,
  removed,
  merged_with_previous,
  merged_with_next,
  contiguous
};
// With `invert`, the stretches between the matches are the delimiters.
WordSplitter split_at_pattern(const Pattern& pattern, Delimiter delimiter, bool invert = false);

// Which texts get a space in front, so that their first word is spelt as the others are.
enum class LeadingSpace : std::uint8_t { never, first, always };
// Writes each space as `mark`, and cuts nothing.
WordSplitter mark_spaces(char32_t mark, LeadingSpace leading);

struct WordPieceSettings {
  std::int32_t unknown_id;
  std::string continuation;
  std::size_t max_characters;
};
WordModel word_piece(Vocabulary vocabulary, const WordPieceSettings& settings);

// The bytes that a token of a byte-level vocabulary spells with printable characters.
std::string bytes_of_token(std::string_view token);
using Merges = std::vector<std::pair<std::string, std::string>>;
struct BytePairSettings {
  bool over_characters = false;  // whether merging starts from characters, and not from bytes
  bool ignore_merges = false;    // whether a word that is in the vocabulary is one token
  // An unknown character is spelt with tokens such as <0xE2>, or else is the unknown token, or else
  // is dropped.
  bool byte_fallback = false;
  std::optional<std::int32_t> unknown_id;
  bool fuse_unknown = false;  // whether a run of them is one token
};
// The vocabulary and the merges hold bytes.
WordModel byte_pair(const Vocabulary& vocabulary, const Merges& merges,
                    const BytePairSettings& settings);
// `scores` has each id's log probability.
WordModel unigram(Vocabulary vocabulary, std::vector<double> scores, std::int32_t unknown_id);
// From the bytes of SentencePiece's precompiled_charsmap.
Normalizer precompiled_normalizer(const std::string& blob);

// The byte that a token such as <0xE2> stands for.
std::optional<char> fallback_byte(std::string_view token);

}  // namespace stretto::detail
