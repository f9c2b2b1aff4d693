#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "stretto/base/device.h"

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

/// Where a host program wants CPU memory to come from. Any thread may call these.
struct HostMemory {
  /// Memory aligned to 64 bytes, or null if there is none. The size is a multiple of 64.
  std::function<void*(int64_t bytes)> allocate;
  /// Takes it back. It must not throw.
  std::function<void(void* memory, int64_t bytes)> deallocate;
};

/// Caches, splits and merges blocks, so that a repeated step asks the system for no memory.
/// It has a pool for each device. Copies share those, and any thread may use them.
class Allocator {
 public:
  /// New, empty pools.
  Allocator();
  /// The same, with the CPU's filled from the host's memory and not from the system's.
  explicit Allocator(HostMemory source);
  /// New, empty pools with the same source as these.
  Allocator fresh() const;

  /// Memory aligned to 64 bytes, or on a GPU 256. Throws OutOfMemoryError, and stays usable, if
  /// there is none.
  void* allocate(int64_t bytes, Device device = {}) const;
  /// Returns a block to the cache.
  void deallocate(void* memory, Device device = {}) const noexcept;

  /// Caps `reserved`. Zero means no cap.
  void set_limit(int64_t bytes, Device device = {}) const;
  /// The cap, or zero.
  int64_t limit(Device device = {}) const;
  /// If false, each block is a request of its own: slow, but a sanitizer or the host's allocator
  /// then sees every one. Set it before the first.
  void set_caching(bool enabled, Device device = {}) const;
  /// Returns the unused part of every cache to the system.
  void empty_cache() const;
  /// One device's counters.
  MemoryStats stats(Device device = {}) const;
  /// Lowers both peaks to the present values, on every device.
  void reset_peaks() const;

 private:
  class Pool;
  struct Pools;
  std::shared_ptr<Pools> pools_;
};

}  // namespace stretto
