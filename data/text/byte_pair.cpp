// Byte-pair encoding: a word starts as its bytes or its characters, and neighbours merge in the
// order that training found them.
#include <algorithm>
#include <charconv>
#include <queue>

#include "base/format.h"
#include "data/text/parts.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

constexpr std::int32_t kNone = -1;

class BytePair {
 public:
  BytePair(const Vocabulary& vocabulary, const Merges& merges, const BytePairSettings& settings)
      : settings_(settings) {
    byte_ids_.fill(kNone);
    for (const auto& [token, id] : vocabulary) add_symbol(token, id);
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const auto& [left, right] = merges[rank];
      if (!vocabulary.contains(left) || !vocabulary.contains(right) ||
          !vocabulary.contains(left + right))
        fail<ValueError>(
            "merge {} uses a token that the vocabulary lacks, so the two don't belong together.",
            rank + 1);
      merges_[key(vocabulary.at(left), vocabulary.at(right))] = {rank, vocabulary.at(left + right)};
    }
    // SentencePiece's "words" are whole texts, so looking them up would save nothing.
    if (settings.over_characters && !settings.ignore_merges) return;
    for (const auto& [token, id] : vocabulary) {
      Ids ids;
      if (!settings.ignore_merges) merge(spell_bytes(token), ids);
      if (settings.ignore_merges || ids == Ids{id}) whole_words_.emplace(token, id);
    }
  }

  void operator()(std::u32string_view word, Ids& ids) const {
    const std::string bytes = to_utf8(word);
    if (const auto found = whole_words_.find(bytes); found != whole_words_.end())
      ids.push_back(found->second);
    else merge(settings_.over_characters ? spell_characters(word) : spell_bytes(bytes), ids);
  }

 private:
  struct Merge {
    std::size_t rank;
    std::int32_t id;
  };
  struct Symbol {
    std::int32_t id;
    std::int64_t previous;
    std::int64_t next;
  };

  using Symbols = std::vector<Symbol>;

  void add_symbol(const std::string& token, std::int32_t id) {
    if (!settings_.over_characters) {
      if (token.size() == 1) byte_ids_[static_cast<unsigned char>(token[0])] = id;
    } else if (const std::u32string codes = from_utf8(token); codes.size() == 1) {
      character_ids_[codes[0]] = id;
    } else if (const auto byte = fallback_byte(token); byte && settings_.byte_fallback) {
      byte_ids_[static_cast<unsigned char>(*byte)] = id;
    }
  }

  std::int32_t byte_id(char byte) const { return byte_ids_[static_cast<unsigned char>(byte)]; }

  static void append(Symbols& symbols, std::int32_t id) {
    symbols.push_back({id, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  }

  void append_unknown(Symbols& symbols) const {
    const std::int32_t id = settings_.unknown_id.value_or(kNone);
    const bool is_fused = settings_.fuse_unknown && !symbols.empty() && symbols.back().id == id;
    if (id != kNone && !is_fused) append(symbols, id);
  }

  Symbols spell_bytes(std::string_view bytes) const {
    Symbols symbols;
    for (const char byte : bytes) {
      if (byte_id(byte) != kNone) append(symbols, byte_id(byte));
      else append_unknown(symbols);
    }
    return symbols;
  }

  Symbols spell_characters(std::u32string_view word) const {
    Symbols symbols;
    for (const char32_t code : word) {
      if (const auto found = character_ids_.find(code); found != character_ids_.end()) {
        append(symbols, found->second);
        continue;
      }
      std::string bytes;
      append_utf8(bytes, code);
      if (std::ranges::any_of(bytes, [&](char byte) { return byte_id(byte) == kNone; }))
        append_unknown(symbols);
      else
        for (const char byte : bytes) append(symbols, byte_id(byte));
    }
    return symbols;
  }

  static std::uint64_t key(std::uint32_t left, std::uint32_t right) {
    return std::uint64_t{left} << 32U | right;
  }

  const Merge* merge_at(const Symbols& symbols, std::int64_t at) const {
    if (at < 0 || symbols[at].next >= std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(key(symbols[at].id, symbols[symbols[at].next].id));
    return found != merges_.end() ? &found->second : nullptr;
  }

  // The best merge comes from a heap, so a word of a million bytes is no trouble.
  void merge(Symbols symbols, Ids& ids) const {
    using Candidate = std::pair<std::size_t, std::int64_t>;  // its rank, and its left symbol
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto offer = [&](std::int64_t at) {
      if (const Merge* found = merge_at(symbols, at)) candidates.emplace(found->rank, at);
    };
    for (std::int64_t at = 0; at < std::ssize(symbols); ++at) offer(at);
    while (!candidates.empty()) {
      const auto [rank, at] = candidates.top();
      candidates.pop();
      const Merge* found = merge_at(symbols, at);
      if (found == nullptr || found->rank != rank) continue;  // a neighbour has merged since
      Symbol& left = symbols[at];
      Symbol& right = symbols[left.next];
      left = {found->id, left.previous, right.next};
      right.id = kNone;
      if (left.next < std::ssize(symbols)) symbols[left.next].previous = at;
      offer(left.previous);
      offer(at);
    }
    for (std::int64_t at = 0; at < std::ssize(symbols); at = symbols[at].next)
      ids.push_back(symbols[at].id);
  }

  BytePairSettings settings_;
  std::array<std::int32_t, 256> byte_ids_{};
  std::unordered_map<char32_t, std::int32_t> character_ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  Vocabulary whole_words_;  // those that merge into one token, which most words in a text do
};

// Printable bytes stand for themselves, and the others take the codes from 256 on, in order.
constexpr std::array<char, 68> kUnprintableBytes = [] {
  std::array<char, 68> bytes{};
  for (std::size_t byte = 0, count = 0; byte < 256; ++byte) {
    if (byte <= ' ' || (byte >= 0x7F && byte <= 0xA0) || byte == 0xAD)
      bytes[count++] = static_cast<char>(byte);
  }
  return bytes;
}();

}  // namespace

std::optional<char> fallback_byte(std::string_view token) {
  unsigned byte = 0;
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>') ||
      std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

std::string bytes_of_token(std::string_view token) {
  std::string bytes;
  for (const char32_t code : from_utf8(token)) {
    if (code < 256) bytes += static_cast<char>(code);
    else if (code - 256 < kUnprintableBytes.size()) bytes += kUnprintableBytes[code - 256];
    else append_utf8(bytes, code);
  }
  return bytes;
}

WordModel byte_pair(const Vocabulary& vocabulary, const Merges& merges,
                    const BytePairSettings& settings) {
  return BytePair(vocabulary, merges, settings);
}

}  // namespace stretto::detail
