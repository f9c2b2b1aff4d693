// Text for language models, in any amount: it is tokenized once, and then read from the disk.
#pragma once

#include "stretto/data/tokenizer.h"

namespace stretto::detail {
class TokenShards;
}

namespace stretto::data {

/// The settings of `Corpus`.
struct CorpusOptions {
  std::string field = "text";  ///< The key or the column that holds a document.
  /// The folder for the tokens. By default $STRETTO_CACHE, or else stretto/ in the user's cache.
  std::string cache;
  int64_t shard_tokens = int64_t{1} << 28;
};

/// Documents as one run of ids, with the tokenizer's separator after each. Copies share them.
class Corpus {
 public:
  /// Each path is a file, a folder of them, or a pattern such as "c4-train.*.json.gz". A plain file
  /// is one document, and so is a line of JSON Lines or a row of a .csv or .tsv. Any may be
  /// gzipped.
  Corpus(const std::vector<std::string>& paths, Tokenizer tokenizer,
         const CorpusOptions& options = {});

  /// The number of tokens.
  int64_t size() const { return size_; }
  /// Up to `count` ids; fewer at the end.
  std::vector<int64_t> read(int64_t first, int64_t count) const;
  /// The tokens from `begin` up to, but without, `end`.
  [[nodiscard]] Corpus subset(int64_t begin, int64_t end) const;
  const Tokenizer& tokenizer() const { return tokenizer_; }  ///< The one that made its ids.

 private:
  Tokenizer tokenizer_;
  std::shared_ptr<const detail::TokenShards> shards_;
  int64_t first_ = 0;
  int64_t size_ = 0;
};

/// Windows of `length` tokens, for a model that predicts the next one. The last may be shorter.
Dataset next_token_samples(const Corpus& corpus, int64_t length);

/// How tokens are hidden for a masked language model.
struct MaskingOptions {
  /// The share of tokens to predict. Of those, 80% become the mask, 10% a random token, and 10%
  /// stay.
  double probability = 0.15;
  /// Whether each sample is two texts, cut at a sentence's end. Half of the time the second comes
  /// from elsewhere, and "next_sentence_label" is then 1.
  bool next_sentence = false;
};

/// Windows of `length` tokens, special ones included. Masks and pairs are drawn anew each epoch.
Dataset masked_samples(const Corpus& corpus, int64_t length, const MaskingOptions& options = {});

}  // namespace stretto::data
