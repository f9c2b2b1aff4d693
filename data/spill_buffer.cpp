#include "data/spill_buffer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/format.h"
#include "data/cache.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

constexpr int64_t kSpillBlockBytes = 1 << 14;

int64_t room_before_spilling() {
  constexpr int64_t kMost = 64 << 20;
  constexpr int64_t kShareOfLimit = 16;
  const int64_t limit = scope().allocator.limit();
  return limit > 0 ? std::min(kMost, limit / kShareOfLimit) : kMost;
}

}  // namespace

SpillBuffer::SpillBuffer(bool may_spill)
    : room_(may_spill ? room_before_spilling() : std::numeric_limits<int64_t>::max()) {}

void SpillBuffer::check(bool succeeded) const {
  if (!succeeded)
    fail<WriteError>(
        "cannot keep the table's samples in '{}': {}. Set STRETTO_CACHE to a folder with room.",
        folder_, std::generic_category().message(errno));
}

void SpillBuffer::append(const void* from, int64_t bytes) {
  const auto* next = static_cast<const std::uint8_t*>(from);
  while (bytes > 0 && size_ < room_) {
    const int64_t used = size_ % kSpillBlockBytes;
    if (used == 0) blocks_.push_back(empty({kSpillBlockBytes}, DType::u8));
    const int64_t count = std::min({bytes, kSpillBlockBytes - used, room_ - size_});
    std::memcpy(blocks_.back().data<std::uint8_t>() + used, next, count);
    next += count;
    size_ += count;
    bytes -= count;
  }
  if (bytes == 0) return;
  if (!file_) {
    folder_ = cache_folder("");
    std::string path = folder_ + "/samples-XXXXXX";
    file_.reset(fdopen(mkostemp(path.data(), O_CLOEXEC), "w+b"));
    check(file_ && unlink(path.c_str()) == 0);
  }
  check(std::fwrite(next, bytes, 1, file_.get()) == 1);
  size_ += bytes;
}

void SpillBuffer::flush() const { check(!file_ || std::fflush(file_.get()) == 0); }

// pread, and not a mapping, whose pages would count as the process's own.
void SpillBuffer::read(int64_t offset, void* to, int64_t bytes) const {
  auto* next = static_cast<std::uint8_t*>(to);
  while (bytes > 0) {
    int64_t count = 0;
    if (offset < room_) {
      const int64_t start = offset % kSpillBlockBytes;
      count = std::min({bytes, kSpillBlockBytes - start, room_ - offset});
      std::memcpy(next, blocks_[offset / kSpillBlockBytes].data<std::uint8_t>() + start, count);
    } else {
      count = pread(fileno(file_.get()), next, bytes, offset - room_);
      check(count > 0);
    }
    next += count;
    offset += count;
    bytes -= count;
  }
}

}  // namespace stretto::detail
