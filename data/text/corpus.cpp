#include "stretto/data/corpus.h"

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "data/cache.h"
#include "data/text/documents.h"
#include "data/text/shards.h"
#include "stretto/tensor/scope.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

constexpr int kCacheVersion = 2;  // raise it when the same text would give other shards
constexpr std::size_t kBytesPerThread = 1 << 18;
constexpr int64_t kTokensPerNote = 50'000'000;

// Named by all that decides the tokens, so that a changed file is tokenized again.
std::string cache_folder(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                         const CorpusOptions& options) {
  std::uint64_t key = mix_key(mix_key(mix_key(kCacheVersion, tokenizer.to_json()), options.field),
                              options.shard_tokens);
  key = mix_key(key, to_json(tokenizer.settings()));
  for (const std::string& file : files) key = detail::key_with_file(key, file);
  return formatted("{}/tokens-{:016x}", detail::cache_folder(options.cache), key);
}

// Gathers pieces until there are enough for every thread.
class Tokenizing {
 public:
  Tokenizing(const Tokenizer& tokenizer, const detail::ShardLayout& layout)
      : tokenizer_(tokenizer), writer_(layout) {}

  void add(std::string text, bool ends_document) {
    bytes_ += text.size() + 1;
    pieces_.push_back({std::move(text)});
    ends_document_.push_back(ends_document);
    if (bytes_ >= kBytesPerThread * scope().threads) flush();
  }

  void finish() {
    flush();
    writer_.finish();
  }

 private:
  void flush() {
    const int64_t before = writer_.size();
    std::vector<Encoding> encodings = tokenizer_.encode_all(pieces_, {.add_special_tokens = false});
    for (std::size_t i = 0; i < encodings.size(); ++i) {
      std::vector<int64_t>& ids = encodings[i].ids;
      is_in_document_ |= !ids.empty();
      if (ends_document_[i] && std::exchange(is_in_document_, false) && separator_)
        ids.push_back(*separator_);
      writer_.append(ids);
    }
    if (writer_.size() / kTokensPerNote > before / kTokensPerNote)
      notify(formatted("{} million tokens so far.", writer_.size() / 1'000'000));
    pieces_.clear();
    ends_document_.clear();
    bytes_ = 0;
  }

  const Tokenizer& tokenizer_;
  std::optional<int64_t> separator_ = tokenizer_.separator_id();
  detail::ShardWriter writer_;
  std::vector<Text> pieces_;
  std::vector<bool> ends_document_;
  std::size_t bytes_ = 0;
  bool is_in_document_ = false;
};

}  // namespace

Corpus::Corpus(const std::vector<std::string>& paths, Tokenizer tokenizer,
               const CorpusOptions& options)
    : tokenizer_(std::move(tokenizer)) {
  if (options.shard_tokens < 1)
    fail<ValueError>("shard_tokens must be positive; got {}.", options.shard_tokens);
  const std::vector<std::string> files = detail::corpus_files(paths);
  const detail::ShardLayout layout{cache_folder(files, tokenizer_, options),
                                   tokenizer_.vocab_size() <= 65536 ? 2 : 4, options.shard_tokens};
  shards_ = detail::TokenShards::open(layout);
  if (!shards_) {
    const detail::FileLock lock(layout.folder + ".lock");
    if (!detail::TokenShards::open(layout)) {  // another process may have done it meanwhile
      notify(formatted("Tokenizing {} into '{}'.", join(paths), layout.folder));
      Tokenizing work(tokenizer_, layout);
      bool has_fields = false;
      for (const std::string& file : files)
        has_fields |= detail::read_documents(file, options.field, [&](std::string text, bool ends) {
          work.add(std::move(text), ends);
        });
      if (!has_fields && options.field != CorpusOptions().field)
        fail<ValueError>(
            "field is '{}', but '{}' is plain text. If it is a table or JSON Lines, name it .csv "
            "or .jsonl.",
            options.field, files[0]);
      work.finish();
    }
    shards_ = detail::TokenShards::open(layout);
  }
  if (!shards_) fail<FileError>("there is no text in '{}'.", join(paths));
  size_ = shards_->size();
}

std::vector<int64_t> Corpus::read(int64_t first, int64_t count) const {
  if (first < 0 || first > size_)
    fail<IndexError>("token {} is out of range for a corpus of {}.", first, size_);
  std::vector<int64_t> ids(std::clamp<int64_t>(count, 0, size_ - first));
  for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = (*shards_)[first_ + first + i];
  if (scope().allocator.limit() > 0) shards_->release_pages();
  return ids;
}

Corpus Corpus::subset(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > size_)
    fail<IndexError>("subset: tokens {} to {} are out of range for a corpus of {}.", begin, end,
                     size_);
  Corpus part = *this;
  part.first_ += begin;
  part.size_ = end - begin;
  return part;
}

}  // namespace stretto::data
