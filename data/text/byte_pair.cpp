// GPT-2's tokenizer: where it cuts words, and how it merges their bytes.
#include <queue>

#include "base/format.h"
#include "data/text/parts.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

constexpr std::int32_t kNone = -1;

CharacterKind coarse_kind(char32_t code) {
  const CharacterKind kind = kind_of(code);
  return kind <= CharacterKind::space ? kind : CharacterKind::other;
}

std::size_t word_length(std::u32string_view text) {
  if (text[0] == '\'') {
    for (const std::u32string_view ending : {U"'s", U"'t", U"'re", U"'ve", U"'m", U"'ll", U"'d"}) {
      if (text.starts_with(ending)) return ending.size();
    }
  }
  std::size_t end = text[0] == ' ' && text.size() > 1 ? 1 : 0;
  const CharacterKind kind = coarse_kind(text[end]);
  while (end < text.size() && coarse_kind(text[end]) == kind) ++end;
  // A run of spaces leaves its last one for the next word.
  return kind == CharacterKind::space && end > 1 && end < text.size() ? end - 1 : end;
}

class BytePair {
 public:
  BytePair(const Vocabulary& vocabulary, const Merges& merges, bool ignore_merges) {
    for (std::size_t byte = 0; byte < byte_ids_.size(); ++byte) {
      const auto found = vocabulary.find(std::string(1, static_cast<char>(byte)));
      byte_ids_[byte] = found != vocabulary.end() ? found->second : kNone;
    }
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const auto& [left, right] = merges[rank];
      if (!vocabulary.contains(left) || !vocabulary.contains(right) ||
          !vocabulary.contains(left + right))
        fail<ValueError>(
            "merge {} uses a token that the vocabulary lacks, so the two don't belong together.",
            rank + 1);
      merges_[key(vocabulary.at(left), vocabulary.at(right))] = {rank, vocabulary.at(left + right)};
    }
    for (const auto& [token, id] : vocabulary) {
      Ids ids;
      merge(token, ids);
      if (ignore_merges || ids == Ids{id}) whole_words_.emplace(token, id);
    }
  }

  void operator()(std::u32string_view word, Ids& ids) const {
    const std::string bytes = to_utf8(word);
    if (const auto found = whole_words_.find(bytes); found != whole_words_.end())
      ids.push_back(found->second);
    else merge(bytes, ids);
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

  static std::uint64_t key(std::uint32_t left, std::uint32_t right) {
    return std::uint64_t{left} << 32U | right;
  }

  const Merge* merge_at(const std::vector<Symbol>& symbols, std::int64_t at) const {
    if (at < 0 || symbols[at].next >= std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(key(symbols[at].id, symbols[symbols[at].next].id));
    return found != merges_.end() ? &found->second : nullptr;
  }

  // The best merge comes from a heap, so a word of a million bytes is no trouble.
  void merge(std::string_view bytes, Ids& ids) const {
    std::vector<Symbol> symbols;
    for (const char byte : bytes) {
      const std::int32_t id = byte_ids_[static_cast<unsigned char>(byte)];
      if (id != kNone) symbols.push_back({id, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
    }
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

  std::array<std::int32_t, 256> byte_ids_{};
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

void split_like_gpt2(std::u32string_view text, const WordSink& sink) {
  while (!text.empty()) {
    const std::size_t length = word_length(text);
    sink(text.substr(0, length));
    text.remove_prefix(length);
  }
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

WordModel byte_pair(const Vocabulary& vocabulary, const Merges& merges, bool ignore_merges) {
  return BytePair(vocabulary, merges, ignore_merges);
}

}  // namespace stretto::detail
