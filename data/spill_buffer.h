#pragma once

#include "base/files.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// Bytes that are written once, and then read in any order. The first few megabytes stay in the
// allocator's memory. The rest go to a file in the cache, which has no name, so it never outlives
// the process.
class SpillBuffer {
 public:
  explicit SpillBuffer(bool may_spill);

  void append(const void* from, int64_t bytes);
  // Call it between writing and reading.
  void flush() const;
  void read(int64_t offset, void* to, int64_t bytes) const;
  int64_t size() const { return size_; }

 private:
  void check(bool succeeded) const;

  int64_t room_;  // in memory
  int64_t size_ = 0;
  std::vector<Tensor> blocks_;
  std::string folder_;
  FileHandle file_;
};

}  // namespace stretto::detail
