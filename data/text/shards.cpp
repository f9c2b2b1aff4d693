#include "data/text/shards.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/format.h"

namespace stretto::detail {

ShardWriter::ShardWriter(ShardLayout layout) : layout_(std::move(layout)) {
  make_folder(layout_.folder);
  std::remove(layout_.count_path().c_str());
}

void ShardWriter::append(const std::vector<std::int64_t>& ids) {
  for (auto next = ids.begin(); next != ids.end();) {
    const std::int64_t used = size_ % layout_.shard_tokens;
    if (used == 0) {
      if (shard_) shard_->commit();
      shard_.emplace(layout_.shard_path(size_ / layout_.shard_tokens));
    }
    const std::int64_t count = std::min<int64_t>(ids.end() - next, layout_.shard_tokens - used);
    std::string bytes(count * layout_.token_bytes, '\0');
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(&bytes[i * layout_.token_bytes], &*next++, layout_.token_bytes);
    shard_->write(bytes);
    size_ += count;
  }
}

void ShardWriter::finish() {
  if (shard_) shard_->commit();
  write_file(layout_.count_path(), std::to_string(size_));
}

std::shared_ptr<const TokenShards> TokenShards::open(const ShardLayout& layout) {
  if (!is_present(layout.count_path())) return nullptr;
  auto shards = std::make_shared<TokenShards>();
  shards->layout_ = layout;
  shards->size_ = std::atoll(read_file(layout.count_path()).c_str());
  for (std::int64_t first = 0; first < shards->size_; first += layout.shard_tokens) {
    const std::string path = layout.shard_path(first / layout.shard_tokens);
    const std::size_t bytes =
        std::min(layout.shard_tokens, shards->size_ - first) * layout.token_bytes;
    if (std::error_code absent; std::filesystem::file_size(path, absent) != bytes) return nullptr;
    madvise(shards->maps_.emplace_back(InputFile(path).map(false)).get(), bytes, MADV_RANDOM);
  }
  return shards->size_ > 0 ? shards : nullptr;
}

std::int64_t TokenShards::operator[](std::int64_t index) const {
  const void* shard = maps_[index / layout_.shard_tokens].get();
  const std::int64_t place = index % layout_.shard_tokens;
  return layout_.token_bytes == 2 ? static_cast<const std::uint16_t*>(shard)[place]
                                  : static_cast<const std::uint32_t*>(shard)[place];
}

void TokenShards::release_pages() const {
  for (std::int64_t first = 0; first < size_; first += layout_.shard_tokens) {
    madvise(maps_[first / layout_.shard_tokens].get(),
            std::min(layout_.shard_tokens, size_ - first) * layout_.token_bytes, MADV_DONTNEED);
  }
}

}  // namespace stretto::detail
