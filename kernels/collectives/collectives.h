// Sums and messages between processes. Nothing here waits: the caller polls, against a deadline.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/array.h"

namespace stretto::kernels {

// An operation under way. Each call moves it on, and says whether it has ended.
using Pending = std::function<bool()>;

// Every rank must start the same operations in the same order. All work in place.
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

// The same on the host's memory, with what the host alone needs.
class Communicator : public Collectives {
 public:
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // among those on this machine
  int local_size = 1;

  // Rank r's bytes lie from ends[r - 1] up to ends[r], and each has filled in its own.
  virtual Pending start_gather(char* all, std::span<const int64_t> ends) = 0;
  // Messages from one rank on one channel arrive in order.
  virtual Pending start_send(int to, int channel, std::shared_ptr<const std::string> bytes) = 0;
  virtual std::optional<Message> try_receive(int channel) = 0;
  // Those that give the same number. Its operations are ordered apart from this one's. It waits.
  virtual std::unique_ptr<Communicator> split(int group) = 0;
};

// All the processes that the launcher started. This can be called once.
std::unique_ptr<Communicator> join_mpi();

// Connects one GPU for each rank, or gives null in a build without NCCL. `share` turns its argument
// into rank 0's, and `wait` polls.
std::unique_ptr<Collectives> join_nccl(int device, int rank, int size,
                                       const std::function<void(std::string&)>& share,
                                       const std::function<void(const Pending&)>& wait);

}  // namespace stretto::kernels
