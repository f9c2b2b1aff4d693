// A device's first stream does its work at once. Any other puts it off until something waits for
// it, so that a missing wait shows.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

struct CUgraph_st {
  std::string kinds;  // a letter for each node
  std::vector<std::function<void()>> nodes;
};

struct CUstream_st {
  struct Copy {
    void* to;
    std::function<void()> run;
  };

  bool is_lazy;
  std::deque<Copy> pending;
  std::size_t done = 0;
  std::optional<CUgraph_st> capture;
  bool is_stuck = false;  // behind a collective that never ends

  void run_until(std::size_t count) {
    for (; done < count; ++done, pending.pop_front()) pending.front().run();
  }
};

namespace stretto::emulator {

// Does a kernel's work, or a library's, at once. On a stream that is being captured, it waits for
// the graph's launch, so it must own all that it uses of the host's memory.
void enqueue(cudaStream_t stream, char kind, const std::function<void()>& work);

}  // namespace stretto::emulator
