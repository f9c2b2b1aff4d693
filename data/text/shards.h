// Token ids in a folder: 0.bin, 1.bin and so on, as little-endian integers of 2 or 4 bytes, and
// then a file with their count, which marks the folder as whole.
#pragma once

#include <optional>
#include <vector>

#include "base/files.h"

namespace stretto::detail {

struct ShardLayout {
  std::string folder;
  int token_bytes;
  std::int64_t shard_tokens;

  std::string shard_path(std::int64_t number) const {
    return folder + "/" + std::to_string(number) + ".bin";
  }
  std::string count_path() const { return folder + "/count"; }
};

class ShardWriter {
 public:
  explicit ShardWriter(ShardLayout layout);
  void append(const std::vector<std::int64_t>& ids);
  void finish();
  std::int64_t size() const { return size_; }

 private:
  ShardLayout layout_;
  std::optional<AtomicFile> shard_;
  std::int64_t size_ = 0;
};

// Maps the shards into memory, so that the system keeps only what there is room for.
class TokenShards {
 public:
  // Null unless the folder is whole.
  static std::shared_ptr<const TokenShards> open(const ShardLayout& layout);

  std::int64_t size() const { return size_; }
  std::int64_t operator[](std::int64_t index) const;
  // Pages that have been read count as the process's memory until this is called.
  void release_pages() const;

 private:
  ShardLayout layout_;
  std::vector<std::shared_ptr<void>> maps_;
  std::int64_t size_ = 0;
};

}  // namespace stretto::detail
