// The one way in which kernels use threads.
#pragma once

#include "kernels/context.h"

namespace stretto::kernels {

// One worker's part of a loop. `worker` counts from 0, and picks that worker's scratch memory.
struct Share {
  int64_t begin;
  int64_t end;
  int64_t worker;
};

// The number of simple operations below which another thread costs more than it saves.
constexpr int64_t kMinWorkPerThread = int64_t{1} << 15;

// How many workers `parallel_for` uses for `count` items of about `work` operations each.
int64_t worker_count(const Context& context, int64_t count, int64_t work);

void run_shares(int64_t workers, int64_t count, void (*call)(const void*, Share), const void* body);

// Cuts [0, count) into equal shares and calls `body(share)` for each, with denormals flushed to
// zero. The cut depends only on the arguments, so sums repeat bit for bit. Rethrows what the first
// failing share threw.
template <class Body>
void parallel_for(const Context& context, int64_t count, int64_t work, const Body& body) {
  const auto call = [](const void* erased, Share share) {
    (*static_cast<const Body*>(erased))(share);
  };
  run_shares(worker_count(context, count, work), count, call, &body);
}

// Treats denormal floats, which stall the processor, as zero on this thread while it lives.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t previous_mode_;
};

}  // namespace stretto::kernels
