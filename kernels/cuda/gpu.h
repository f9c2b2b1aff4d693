// What the process keeps for each GPU. Only runtime.cpp and graph.cpp see it.
#pragma once

#include <mutex>
#include <set>

#include "kernels/cuda/staging.h"

namespace stretto::kernels::cuda {

// It lasts as long as the process, since the runtime may shut down before any destructor.
struct Gpu {
  int index;
  int64_t most_blocks;
  cudaStream_t stream = nullptr;
  Fault* fault = nullptr;

  std::mutex mutex;  // guards the rest of this group
  Staging staging;
  std::vector<std::string> ops;
  int64_t fallbacks = 0;
  std::set<std::string> logged_reasons;
  int frees_deferred = 0;
  std::vector<void*> to_free;

  std::mutex copy_mutex;  // a loader's long copies must not hold up the launches
  cudaStream_t copy_stream = nullptr;
  Staging copy_staging;

  std::mutex capture_mutex;  // held by the thread that is capturing a graph
  cudaStream_t capture_stream = nullptr;
  Staging capture_staging;

  explicit Gpu(int device);
};

// Makes a device this thread's current one.
Gpu& current_gpu(int device);

// Whether this thread's launches there are being captured.
bool is_capturing(const Gpu& gpu);
// If so, launches those so far, and goes on capturing.
void launch_captured(const Gpu& gpu);

}  // namespace stretto::kernels::cuda
