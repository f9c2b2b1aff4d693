#pragma once

#include <cstdint>
#include <memory>

namespace stretto {

using std::int64_t;

/// An allocator's counters, in bytes where they are sizes.
struct MemoryStats {
  int64_t allocated = 0;  ///< In use by tensors and kernels.
  int64_t peak_allocated = 0;
  int64_t reserved = 0;  ///< Held from the system: what is in use, plus the cache.
  int64_t peak_reserved = 0;
  int64_t allocations = 0;      ///< Requests served.
  int64_t system_requests = 0;  ///< Requests that the cache could not serve.
};

/// Caches, splits and merges blocks, so that a repeated step asks the system for no memory.
/// Copies share one pool, which any thread may use.
class Allocator {
 public:
  /// A new, empty pool.
  Allocator();

  /// Memory aligned to 64 bytes. Throws OutOfMemoryError, and stays usable, if there is none.
  void* allocate(int64_t bytes) const;
  void deallocate(void* memory) const noexcept;

  /// Caps `reserved`. Zero means no cap.
  void set_limit(int64_t bytes) const;
  /// Returns the unused part of the cache to the system.
  void empty_cache() const;
  MemoryStats stats() const;
  /// Lowers both peaks to the present values.
  void reset_peaks() const;

 private:
  class Pool;
  std::shared_ptr<Pool> pool_;
};

}  // namespace stretto
