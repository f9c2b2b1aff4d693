// Sentences with a tag on each word, as for named entities.
#pragma once

#include "stretto/data/tokenizer.h"

namespace stretto::data {

struct TaggedSentence {
  std::vector<std::string> words;
  std::vector<std::string> tags;  ///< One for each word, or none.
  int64_t line = 0;               ///< Of its first word in its file.
};

/// Reads a word on each line, with an empty line between sentences. A line's last column is its
/// tag, and the columns are parted by tabs or else by spaces. With `needs_tags`, a file of words
/// alone is refused.
std::vector<TaggedSentence> read_conll(const std::string& path, bool needs_tags = true);

/// The tags that occur, sorted, with "O" first.
std::vector<std::string> tags_in(const std::vector<TaggedSentence>& sentences);

/// Some of a sentence's words, as a model takes them.
struct WordSpan {
  int64_t sentence;
  int64_t first_word;
  Encoding encoding;
  std::vector<int64_t> places;  ///< Of each word's first token.
};

/// A span for each sentence, or several if it is over `max_length` tokens, so no word is lost.
std::vector<WordSpan> encode_words(const std::vector<TaggedSentence>& sentences,
                                   const Tokenizer& tokenizer, int64_t max_length);

/// Samples as `pad_batch` gives them, with "labels" [batch, longest]: a word's tag at its first
/// token, and -100 elsewhere. Throws at a tag that isn't listed.
Dataset tagged_samples(const std::vector<TaggedSentence>& sentences,
                       const std::vector<WordSpan>& spans, const std::vector<std::string>& tags);

/// The words from `begin` up to, but without, `end`.
struct TaggedSpan {
  std::string type;
  int64_t begin;
  int64_t end;

  auto operator<=>(const TaggedSpan&) const = default;
};

/// The entities that tags mark, as the CoNLL evaluation script finds them, in the schemes BIO,
/// IOB1, BIOES and BILOU. A word whose tag has no prefix is an entity by itself.
std::vector<TaggedSpan> entities_in(const std::vector<std::string>& tags);

}  // namespace stretto::data
