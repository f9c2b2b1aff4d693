// A caching allocator. Each device has a Pool, which takes large segments from the system and cuts
// blocks from them. A request gets the smallest free block that fits (best fit), split to size, and
// a freed block merges with its free neighbours. Read Pool::allocate first.
#include "stretto/tensor/allocator.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/format.h"
#include "kernels/cuda/cuda.h"
#include "stretto/kernels/array.h"
#include "tensor/pages.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define STRETTO_HAS_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(STRETTO_HAS_ASAN)
#include <sanitizer/asan_interface.h>
#endif

namespace stretto {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kGpuAlignment = 256;
constexpr int64_t kPage = int64_t{1} << 16;
constexpr int64_t kArenaAddresses =
    sizeof(void*) > 4 ? int64_t{1} << 33 : 0;  // 32 bits have none to spare
// Small blocks have segments of their own, so that a long-lived one never pins a large segment.
constexpr int64_t kLargestSmallBlock = int64_t{1} << 17;
constexpr int64_t kSmallSegment = int64_t{1} << 20;
constexpr int64_t kCacheSlack = int64_t{1} << 24;

// AddressSanitizer can't see inside a pool unless it is told which parts are in use.
#ifdef ASAN_POISON_MEMORY_REGION
constexpr int64_t kRedZone = kAlignment;
void mark_free(void* memory, int64_t bytes) { ASAN_POISON_MEMORY_REGION(memory, bytes); }
void mark_usable(void* memory, int64_t bytes) { ASAN_UNPOISON_MEMORY_REGION(memory, bytes); }
#else
constexpr int64_t kRedZone = 0;
void mark_free(void* /*memory*/, int64_t /*bytes*/) {}
void mark_usable(void* /*memory*/, int64_t /*bytes*/) {}
#endif

}  // namespace

namespace detail {

// Nodes that a merge took out of a tree, kept so that the next split calls no malloc.
template <class Tree>
class SpareNodes {
 public:
  void keep(typename Tree::node_type node) noexcept {
    if (count_ < nodes_.size()) nodes_[count_++] = std::move(node);
  }
  // Empty if there is none.
  typename Tree::node_type take() noexcept {
    return count_ > 0 ? std::move(nodes_[--count_]) : typename Tree::node_type();
  }

 private:
  std::array<typename Tree::node_type, 64> nodes_;
  std::size_t count_ = 0;
};

}  // namespace detail

class Allocator::Pool {
 public:
  Pool(Device device, HostMemory source) : device_(device), source_(std::move(source)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { release_free_segments(); }

  void* allocate(int64_t bytes) {
    const int64_t padded = std::max<int64_t>(bytes, 1) + (is_gpu() ? 0 : kRedZone);
    const int64_t size = is_gpu() && !caches
                             ? padded
                             : kernels::round_up(padded, is_gpu() ? kGpuAlignment : kAlignment);
    if (limit > 0 && size > limit - stats.allocated) refuse(size);
    const bool small = size <= kLargestSmallBlock;
    FreeList& list = free_list(small);
    auto best = list.lower_bound({size, nullptr});
    if (best == list.end() && !small) best = grow_arena(size);
    if (best == list.end()) best = add_segment(size, small);

    // A free block's list entry is kept with it while it is in use, so freeing can't fail.
    std::byte* start = best->second;
    Block& block = blocks_.at(start);
    if (block.size > size) {
      add_free_block(start + size, {block.size - size, 0, small});
      block.size = size;
    }
    block.entry = list.extract(best);

    stats.allocated += size;
    stats.peak_allocated = std::max(stats.peak_allocated, stats.allocated);
    ++stats.allocations;
    if (!is_gpu()) mark_usable(start, bytes);
    return start;
  }

  void deallocate(void* memory) noexcept {
    auto block = blocks_.find(static_cast<std::byte*>(memory));
    FreeList& list = free_list(block->second.small);
    FreeList::node_type entry = std::move(block->second.entry);
    block->second.entry = {};
    stats.allocated -= block->second.size;
    if (!is_gpu()) mark_free(memory, block->second.size);

    const auto absorb_next = [&](Blocks::iterator left) {
      left->second.size += std::next(left)->second.size;
      spare_blocks_.keep(blocks_.extract(std::next(left)));
    };
    if (const auto next = std::next(block);
        next != blocks_.end() && !next->second.starts_segment() && next->second.is_free()) {
      spare_entries_.keep(list.extract({next->second.size, next->first}));
      absorb_next(block);
    }
    if (!block->second.starts_segment() && std::prev(block)->second.is_free()) {
      --block;
      spare_entries_.keep(list.extract({block->second.size, block->first}));
      absorb_next(block);
    }
    entry.value() = {block->second.size, block->first};
    list.insert(std::move(entry));
    if (!caches) release_free_segments();
  }

  void release_free_segments() noexcept {
    for (auto next = blocks_.begin(); next != blocks_.end();) {
      const auto current = next++;
      const auto& [start, block] = *current;
      const bool ends_segment = next == blocks_.end() || next->second.starts_segment();
      if (!block.is_free() || !block.starts_segment() || !ends_segment) continue;
      free_list(block.small).erase({block.size, start});
      if (!is_gpu()) mark_usable(start, block.size);
      if (is_gpu()) kernels::cuda::release(device_.index, start);
      else if (source_.deallocate) source_.deallocate(start, block.size);
      else detail::release_addresses(start, block.segment_addresses);
      if (start == arena_.start) arena_ = {};
      stats.reserved -= block.size;
      blocks_.erase(current);
    }
    shrink_arena();
  }

  // Free gaps between blocks in use stay reserved, but their pages need not stay resident.
  void discard_gaps() const noexcept {
    if (is_gpu() || source_.allocate) return;
    for (const auto& [size, start] : free_large_) detail::discard_pages(start, size);
  }

  MemoryStats stats;
  int64_t limit = 0;
  bool caches = true;

 private:
  using FreeList = std::set<std::pair<int64_t, std::byte*>>;  // by size, then address

  struct Block {
    int64_t size;
    int64_t segment_addresses;  // if it is its segment's first; otherwise 0
    bool small;
    FreeList::node_type entry;

    bool starts_segment() const { return segment_addresses > 0; }
    bool is_free() const { return entry.empty(); }
  };
  using Blocks = std::map<std::byte*, Block>;

  bool is_gpu() const { return device_.kind == Device::Kind::cuda; }
  FreeList& free_list(bool small) { return small ? free_small_ : free_large_; }

  FreeList::iterator add_free_block(std::byte* start, Block block) {
    FreeList& list = free_list(block.small);
    FreeList::node_type entry = spare_entries_.take();
    Blocks::node_type node = spare_blocks_.take();
    if (entry.empty() || node.empty()) {
      const auto added = list.emplace(block.size, start).first;
      blocks_.emplace(start, std::move(block));
      return added;
    }
    entry.value() = {block.size, start};
    node.key() = start;
    node.mapped() = std::move(block);
    blocks_.insert(std::move(node));
    return list.insert(std::move(entry)).position;
  }

  std::byte* map_segment(int64_t size) const {
    if (limit > 0 && size > limit - stats.reserved) return nullptr;
    if (is_gpu()) return static_cast<std::byte*>(kernels::cuda::allocate(device_.index, size));
    if (size > PTRDIFF_MAX) return nullptr;
    if (source_.allocate) return static_cast<std::byte*>(source_.allocate(size));
    std::byte* start = detail::reserve_addresses(size);
    if (start == nullptr || detail::commit_pages(start, size)) return start;
    detail::release_addresses(start, size);
    return nullptr;
  }

  [[noreturn]] void refuse(int64_t request) const {
    fail<OutOfMemoryError>(
        "out of memory{}: asked for {:.1f} MiB with {:.1f} MiB in use{}. Use a smaller batch or "
        "model{}.",
        is_gpu() ? formatted(" on {}", device_) : "", mebibytes(request),
        mebibytes(stats.allocated),
        limit > 0 ? formatted(" and a limit of {:.1f} MiB", mebibytes(limit)) : "",
        limit > 0 ? ", or raise the limit" : "");
  }

  void count_growth(std::byte* start, int64_t size) {
    if (!is_gpu()) mark_free(start, size);
    stats.reserved += size;
    stats.peak_reserved = std::max(stats.peak_reserved, stats.reserved);
    ++stats.system_requests;
  }

  // Large blocks share one segment that grows at its end, so any two free neighbours can merge.
  // Under a limit each has its own instead, which can be given back to make room for another size.
  FreeList::iterator grow_arena(int64_t request) {
    if (is_gpu() || source_.allocate || !caches || limit > 0 || request > kArenaAddresses / 2)
      return free_large_.end();
    if (arena_.start == nullptr || arena_.size + request + detail::kHugePage > kArenaAddresses)
      arena_ = {detail::reserve_addresses(kArenaAddresses), 0};
    if (arena_.start == nullptr) return free_large_.end();

    std::byte* end = arena_.start + arena_.size;
    const auto last = arena_.size > 0 ? std::prev(blocks_.lower_bound(end)) : blocks_.end();
    const int64_t tail = last != blocks_.end() && last->second.is_free() ? last->second.size : 0;
    const int64_t growth = kernels::round_up(request - tail, detail::kHugePage);
    if (!detail::commit_pages(end, growth)) {
      if (arena_.size == 0)
        detail::release_addresses(std::exchange(arena_.start, nullptr), kArenaAddresses);
      return free_large_.end();
    }
    count_growth(end, growth);
    arena_.size += growth;
    if (tail == 0)
      return add_free_block(end, {growth, end == arena_.start ? kArenaAddresses : 0, false});
    FreeList::node_type entry = free_large_.extract({tail, last->first});
    entry.value().first = last->second.size += growth;
    return free_large_.insert(std::move(entry)).position;
  }

  void shrink_arena() noexcept {
    if (arena_.size == 0) return;
    auto& [start, last] = *std::prev(blocks_.lower_bound(arena_.start + arena_.size));
    const int64_t excess = last.is_free() ? last.size / detail::kHugePage * detail::kHugePage : 0;
    if (excess == 0) return;
    FreeList::node_type entry = free_large_.extract({last.size, start});
    entry.value().first = last.size -= excess;
    arena_.size -= excess;
    stats.reserved -= excess;
    mark_usable(arena_.start + arena_.size, excess);
    detail::discard_pages(arena_.start + arena_.size, excess);
    if (last.size > 0) free_large_.insert(std::move(entry));
    else blocks_.erase(entry.value().second);
  }

  FreeList::iterator add_segment(int64_t request, bool small) {
    const int64_t least = caches ? kernels::round_up(request, kPage) : request;
    int64_t size = small && caches ? kSmallSegment : least;
    // Segments never merge, so sizes that keep growing would leave a trail of useless ones.
    if (!small && stats.reserved + size >
                      2 * std::max(stats.peak_allocated, stats.allocated + size) + kCacheSlack)
      release_free_segments();
    std::byte* start = map_segment(size);
    if (start == nullptr) {
      release_free_segments();
      size = least;
      start = map_segment(size);
    }
    if (start == nullptr) refuse(request);
    count_growth(start, size);
    return add_free_block(start, {size, size, small});
  }

  struct Arena {
    std::byte* start = nullptr;
    int64_t size = 0;
  };

  Arena arena_;
  Device device_;
  HostMemory source_;
  Blocks blocks_;
  FreeList free_small_;
  FreeList free_large_;
  detail::SpareNodes<Blocks> spare_blocks_;
  detail::SpareNodes<FreeList> spare_entries_;
};

struct Allocator::Pools {
  std::mutex mutex;
  HostMemory source;
  std::map<int, Pool> by_device;

  // Calls `action` on a device's pool, under the lock.
  template <class Action>
  auto with(Device device, Action action) {
    const std::lock_guard lock(mutex);
    return action(
        by_device.try_emplace(device.kind == Device::Kind::cpu ? -1 : device.index, device, source)
            .first->second);
  }
};

Allocator::Allocator() : pools_(std::make_shared<Pools>()) {}

Allocator::Allocator(HostMemory source) : Allocator() {
  if (!source.allocate != !source.deallocate)
    fail<ValueError>("the host's memory needs both functions: allocate and deallocate.");
  pools_->source = std::move(source);
}

Allocator Allocator::fresh() const { return Allocator(pools_->source); }

void* Allocator::allocate(int64_t bytes, Device device) const {
  void* memory = pools_->with(device, [&](Pool& pool) { return pool.allocate(bytes); });
  if (device.kind == Device::Kind::cuda) kernels::cuda::wait_for_capture(device.index);
  return memory;
}

void Allocator::deallocate(void* memory, Device device) const noexcept {
  pools_->with(device, [&](Pool& pool) { pool.deallocate(memory); });
}

void Allocator::set_limit(int64_t bytes, Device device) const {
  pools_->with(device, [&](Pool& pool) {
    pool.limit = bytes;
    if (bytes > 0 && pool.stats.reserved > bytes) pool.release_free_segments();
  });
}

int64_t Allocator::limit(Device device) const {
  return pools_->with(device, [](const Pool& pool) { return pool.limit; });
}

void Allocator::set_caching(bool enabled, Device device) const {
  pools_->with(device, [&](Pool& pool) { pool.caches = enabled; });
}

void Allocator::empty_cache() const {
  const std::lock_guard lock(pools_->mutex);
  for (auto& [device, pool] : pools_->by_device) {
    pool.release_free_segments();
    pool.discard_gaps();
  }
}

MemoryStats Allocator::stats(Device device) const {
  return pools_->with(device, [](const Pool& pool) { return pool.stats; });
}

void Allocator::reset_peaks() const {
  const std::lock_guard lock(pools_->mutex);
  for (auto& [device, pool] : pools_->by_device) {
    pool.stats.peak_allocated = pool.stats.allocated;
    pool.stats.peak_reserved = pool.stats.reserved;
  }
}

}  // namespace stretto
