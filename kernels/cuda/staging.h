// Uploads through pinned buffers, so that the host need not wait for them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace stretto::kernels::cuda {

inline cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  return event;
}

// A buffer is free again once the copy from it has run, which an event tells.
class Staging {
 public:
  // A copy that is only captured runs later, so its buffers are held until `mark_copied`.
  void send(cudaStream_t stream, void* to, const void* from, int64_t bytes,
            bool is_captured = false) {
    for (int64_t done = 0; done < bytes; done += kLargest) {
      const int64_t count = std::min(kLargest, bytes - done);
      void* pinned = held_.emplace_back(take(count)).data;
      std::memcpy(pinned, static_cast<const char*>(from) + done, count);
      check(cudaMemcpyAsync(static_cast<char*>(to) + done, pinned, count, cudaMemcpyHostToDevice,
                            stream),
            "cudaMemcpyAsync");
      if (!is_captured) mark_copied(stream);
    }
  }

  // The held buffers are free when the stream gets to this point.
  void mark_copied(cudaStream_t stream) {
    for (const Buffer& buffer : std::exchange(held_, {})) {
      check(cudaEventRecord(buffer.copied, stream), "cudaEventRecord");
      by_size_[buffer.size].push_back(buffer);
    }
  }

 private:
  static constexpr int64_t kSmallest = 1 << 12;
  static constexpr int64_t kLargest = 1 << 23;
  static constexpr int64_t kBytesOfEachSize = 1 << 26;

  struct Buffer {
    void* data;
    int64_t size;
    cudaEvent_t copied;
  };

  // Buffers of one size are used in turn, so the first is the likeliest to be free.
  Buffer take(int64_t bytes) {
    const auto size =
        static_cast<int64_t>(std::bit_ceil<std::uint64_t>(std::max(bytes, kSmallest)));
    std::deque<Buffer>& buffers = by_size_[size];
    const bool may_grow = std::ssize(buffers) * size < kBytesOfEachSize;
    if (buffers.empty() || (may_grow && cudaEventQuery(buffers[0].copied) != cudaSuccess)) {
      cudaGetLastError();  // "not ready" is no fault of the next launch
      void* data = nullptr;
      check(cudaHostAlloc(&data, size, cudaHostAllocDefault), "cudaHostAlloc");
      return {data, size, new_event()};
    }
    if (!may_grow) check(cudaEventSynchronize(buffers[0].copied), "cudaEventSynchronize");
    const Buffer first = buffers[0];
    buffers.pop_front();
    return first;
  }

  std::map<int64_t, std::deque<Buffer>> by_size_;
  std::vector<Buffer> held_;
};

}  // namespace stretto::kernels::cuda
