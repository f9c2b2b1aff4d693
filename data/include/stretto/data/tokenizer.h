#pragma once

#include <string_view>

#include "stretto/base/setting.h"
#include "stretto/data/dataset.h"

namespace stretto::detail {
struct TokenizerParts;
}

namespace stretto::data {

/// One text, or a pair.
struct Text {
  std::string first;
  std::optional<std::string> second;

  /// What follows the first tab is the second text.
  static Text from_line(std::string_view line);
};

/// A text as a model takes it.
struct Encoding {
  std::vector<int64_t> ids;
  std::vector<std::uint8_t> type_ids;  ///< Usually 1 over the second text of a pair, else 0.
};

/// The settings of `Tokenizer::encode`.
struct EncodeOptions {
  int64_t max_length = 0;  ///< If positive, the most ids. The longer text of a pair is cut first.
  bool add_special_tokens = true;
  bool split_special_tokens = false;  ///< Whether text that spells a special token stays text.
  /// Whether the text is a later part of one that is encoded in parts, cut at special tokens. Some
  /// tokenizers put a space before the first part alone.
  bool is_continuation = false;
};

/// WordPiece, Unigram, or BPE over bytes or characters, giving the ids that Hugging Face's
/// `tokenizers` gives. Bytes that aren't UTF-8 are read as U+FFFD. Copies share the tables, and any
/// thread may use one.
class Tokenizer {
 public:
  /// From a tokenizer.json, or a folder with that, or with vocab.txt, or with vocab.json and
  /// merges.txt. For a hub's model, pass `hub::fetch(name, hub::Files::tokenizer)`.
  static Tokenizer load(const std::string& path);
  /// From a tokenizer.json's contents, and optionally those of a tokenizer_config.json.
  static Tokenizer from_json(std::string text, Setting settings = {});
  /// The contents of a tokenizer.json.
  const std::string& to_json() const;
  /// Its tokenizer_config.json as a map, which is empty if there was none. `chat_template` comes
  /// from chat_template.jinja where that exists, and `bos_token` and its kin are plain strings.
  const Setting& settings() const;
  /// Writes the files that transformers loads, with all of the settings.
  void save(const std::string& folder) const;
  /// A copy that also has these special tokens. Those that are new get the next ids, in order.
  Tokenizer with_special_tokens(const std::vector<std::string>& tokens) const;

  /// One text's ids, or a pair's.
  Encoding encode(const Text& text, const EncodeOptions& options = {}) const;
  /// The same for many, on the scope's threads.
  std::vector<Encoding> encode_all(const std::vector<Text>& texts,
                                   const EncodeOptions& options = {}) const;
  /// Puts the special tokens around ids that have none, after cutting them to fit.
  Encoding assemble(std::vector<int64_t> first, std::optional<std::vector<int64_t>> second = {},
                    const EncodeOptions& options = {}) const;
  /// For BPE, the bytes that were encoded. A single id may be part of a character.
  std::string decode(const std::vector<int64_t>& ids) const;
  /// What `decode` appends for this id once the text has begun, for output a token at a time.
  std::string decode_next(int64_t id) const;

  /// One more than the largest id.
  int64_t vocab_size() const;
  /// The id whose `decode` is this token, if there is one.
  std::optional<int64_t> find(std::string_view token) const;
  bool is_special(int64_t id) const;  ///< Whether it stands for no text.
  /// The special tokens that hide another, and that end a text.
  std::optional<int64_t> mask_id() const;
  std::optional<int64_t> separator_id() const;  ///< The one that ends a text.

 private:
  explicit Tokenizer(std::shared_ptr<const detail::TokenizerParts> parts)
      : parts_(std::move(parts)) {}
  std::shared_ptr<const detail::TokenizerParts> parts_;
};

/// "inputs" and "token_type_ids" [batch, longest], padded with zeros, and "lengths" [batch].
Batch pad_batch(const std::vector<Encoding>& samples);
/// Samples of that form. `labels` is optional, and has a row for each.
Dataset from_encodings(std::vector<Encoding> samples, const Tensor& labels = {},
                       std::vector<std::string> class_names = {});

}  // namespace stretto::data
