// SentencePiece's Unigram model (Kudo, 2018), and the table by which it normalises text.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "data/text/parts.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

// Viterbi's algorithm finds the likeliest way to cut a word into tokens.
class Unigram {
 public:
  Unigram(Vocabulary vocabulary, std::vector<double> scores, std::int32_t unknown_id)
      : vocabulary_(std::move(vocabulary)), scores_(std::move(scores)), unknown_id_(unknown_id) {
    constexpr double kUnknownPenalty = 10;
    constexpr std::size_t kLongestToken = 256;
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    for (const auto& [token, id] : vocabulary_) longest_ = std::max(longest_, token.size());
    if (longest_ > kLongestToken)
      fail<ValueError>("it has a token of {} bytes, and the most is {}.", longest_, kLongestToken);
  }

  void encode(std::u32string_view word, Ids& ids) const {
    std::string bytes;
    std::vector<Cut> best(word.size() + 1);  // for each beginning of the word
    for (std::size_t i = 0; i < word.size(); ++i) {
      append_utf8(bytes, word[i]);
      best[i + 1].offset = bytes.size();
    }
    for (std::size_t start = 0; start < word.size(); ++start) {
      const std::size_t offset = best[start].offset;
      for (std::size_t end = start + 1;
           end <= word.size() && (end == start + 1 || best[end].offset - offset <= longest_);
           ++end) {
        const auto token =
            vocabulary_.find(std::string_view(bytes).substr(offset, best[end].offset - offset));
        const bool is_known = token != vocabulary_.end();
        if (!is_known && end > start + 1) continue;
        const double score =
            best[start].score + (is_known ? scores_[token->second] : unknown_score_);
        if (best[end].id < 0 || score > best[end].score)
          best[end] = {best[end].offset, score, start, is_known ? token->second : unknown_id_};
      }
    }
    const auto first = std::ssize(ids);
    for (std::size_t end = word.size(); end > 0; end = best[end].start) {
      const bool continues_unknown =
          best[end].id == unknown_id_ && std::ssize(ids) > first && ids.back() == unknown_id_;
      if (!continues_unknown) ids.push_back(best[end].id);
    }
    std::reverse(ids.begin() + first, ids.end());
  }

 private:
  struct Cut {
    std::size_t offset = 0;  // in bytes
    double score = 0;
    std::size_t start = 0;  // of its last token
    std::int32_t id = -1;
  };

  Vocabulary vocabulary_;
  std::vector<double> scores_;
  std::int32_t unknown_id_;
  double unknown_score_;
  std::size_t longest_ = 0;
};

// A double-array trie in the layout of Darts-clone, and then the replacements, each ended by a
// zero.
class CharacterMap {
 public:
  explicit CharacterMap(const std::string& blob) {
    std::uint32_t trie_bytes = 0;
    if (blob.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, blob.data(), sizeof trie_bytes);
    if (trie_bytes < sizeof(Unit) || trie_bytes > blob.size() - sizeof trie_bytes)
      fail<ValueError>("its precompiled_charsmap is damaged.");
    units_.resize(trie_bytes / sizeof(Unit));
    std::memcpy(units_.data(), blob.data() + sizeof trie_bytes, units_.size() * sizeof(Unit));
    replacements_ = blob.substr(sizeof trie_bytes + trie_bytes);
  }

  // As in Hugging Face's tokenizers, a short grapheme is replaced whole if any start of it matches.
  void normalize(std::u32string& text) const {
    constexpr std::size_t kLongestWhole = 5;
    std::string result;
    for (std::u32string_view rest = text; !rest.empty();) {
      const std::u32string_view grapheme = rest.substr(0, first_grapheme_length(rest));
      rest.remove_prefix(grapheme.size());
      const std::string bytes = to_utf8(grapheme);
      if (const char* whole = bytes.size() <= kLongestWhole ? replacement(bytes) : nullptr) {
        result += whole;
        continue;
      }
      for (const char32_t code : grapheme) {
        const std::string one = to_utf8({&code, 1});
        const char* replaced = replacement(one);
        result += replaced != nullptr ? replaced : one;
      }
    }
    text = from_utf8(result);
  }

 private:
  using Unit = std::uint32_t;
  static constexpr Unit kLeafBit = 1U << 31U;

  Unit unit(std::size_t at) const { return at < units_.size() ? units_[at] : kLeafBit; }
  static Unit offset_of(Unit unit) { return unit >> 10U << ((unit & 0x200U) >> 6U); }

  // That of the shortest start of the key which has one, or null.
  const char* replacement(std::string_view key) const {
    std::size_t at = offset_of(unit(0));
    for (const char letter : key) {
      const auto byte = static_cast<unsigned char>(letter);
      const Unit node = unit(at ^= byte);
      if (byte == 0 || (node & (kLeafBit | 0xFFU)) != byte) return nullptr;
      at ^= offset_of(node);
      if ((node & 0x100U) != 0)
        return replacements_.c_str() +
               std::min<std::size_t>(unit(at) & ~kLeafBit, replacements_.size());
    }
    return nullptr;
  }

  std::vector<Unit> units_;
  std::string replacements_;
};

}  // namespace

WordModel unigram(Vocabulary vocabulary, std::vector<double> scores, std::int32_t unknown_id) {
  return std::bind_front(
      &Unigram::encode,
      std::make_shared<const Unigram>(std::move(vocabulary), std::move(scores), unknown_id));
}

Normalizer precompiled_normalizer(const std::string& blob) {
  return std::bind_front(&CharacterMap::normalize, std::make_shared<const CharacterMap>(blob));
}

}  // namespace stretto::detail
