// These suites are linked twice: to the real CUDA libraries, and to the emulator.
#pragma once

#include "kernels/cuda/cuda.h"
#include "tests/support/testing.h"

namespace stretto::testing {

inline constexpr Device kGpu = Device::cuda();

bool is_emulated();
// The emulator's switch that makes NCCL report an error.
bool& has_lost_a_peer();
// Calls `body` once on a GPU, and on the emulator once in each order of threads.
void in_each_order(const std::function<void()>& body);

// Each tensor is an allocation of its own while this lives, so that a stray access is seen.
struct Uncached {
  Override<Allocator> allocator{scope().allocator, Allocator()};
  Uncached() {
    for (int index = 0; index < cuda_device_count(); ++index)
      scope().allocator.set_caching(false, Device::cuda(index));
  }
};

inline int64_t fallbacks_so_far(Device device = kGpu) {
  return kernels::cuda::fallback_count(device.index);
}

// A process can join its ranks only once.
inline const parallel::World& launched_world() {
  static const parallel::World world = parallel::World::launched(60);
  return world;
}

inline doctest::skip needs_gpu() { return {cuda_device_count() == 0}; }

}  // namespace stretto::testing
