// Sums and messages between processes. Nothing here waits: the caller polls, against a deadline.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "stretto/kernels/array.h"

namespace stretto::kernels {

// A non-blocking operation. Each call makes progress, and returns whether it has finished.
using Pending = std::function<bool()>;

// All-reduce and broadcast, in place. Every rank must start the same ones in the same order.
class Collectives {
 public:
  virtual ~Collectives() = default;
  virtual Pending start_sum(Target values, int64_t count) = 0;
  virtual Pending start_broadcast(Target values, int64_t count, int root) = 0;
};

struct Message {
  int from;
  std::string bytes;
};

// The collectives on host memory, plus all-gather and point-to-point messages.
class Communicator : public Collectives {
 public:
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // among those on this machine
  int local_size = 1;

  // All-gather in place: rank r supplies the bytes from ends[r - 1] up to ends[r].
  virtual Pending start_gather(char* all, std::span<const int64_t> ends) = 0;
  // Messages from one rank on one channel arrive in order.
  virtual Pending start_send(int to, int channel, std::shared_ptr<const std::string> bytes) = 0;
  virtual std::optional<Message> try_receive(int channel) = 0;
  // A communicator of the ranks that pass the same `group`, with its own order of operations.
  // This call blocks.
  virtual std::unique_ptr<Communicator> split(int group) = 0;
};

// All the processes that the launcher started. This can be called once.
std::unique_ptr<Communicator> join_mpi();

// Connects one GPU for each rank, or gives null in a build without NCCL. `broadcast` must replace
// its argument with rank 0's, and `wait` must poll an operation until it finishes.
std::unique_ptr<Collectives> join_nccl(int device, int rank, int size,
                                       const std::function<void(std::string&)>& broadcast,
                                       const std::function<void(const Pending&)>& wait);

}  // namespace stretto::kernels
