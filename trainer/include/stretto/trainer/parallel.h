// Training across processes. Give the Trainer `.parallel = {parallel::World::launched()}`.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {
namespace detail {
class Ranks;
}

namespace parallel {

/// Processes that work together. All must make the same calls below, in the same order. If one
/// doesn't come in time, the others throw an Error that names it.
class World {
 public:
  /// This process alone.
  World() = default;
  explicit World(std::shared_ptr<detail::Ranks> ranks) : ranks_(std::move(ranks)) {}
  /// All that mpirun or srun started, or this one alone. Call it once. MPI ends with the last copy.
  static World launched(double timeout_seconds = 300);

  int rank() const;  ///< This process's number, from 0.
  int size() const;  ///< How many there are.
  /// The same two, among those on this machine.
  int local_rank() const;
  int local_size() const;  ///< How many are on this host.

  /// Each gets the sum, in place.
  void all_reduce(const Tensor& values) const;
  /// Each gets the root's values, in place.
  void broadcast(const Tensor& values, int root = 0) const;
  /// What each rank gave, in their order. The sizes may differ. Tensors arrive on the host.
  std::vector<NamedTensors> all_gather(const NamedTensors& own) const;
  std::vector<std::string> all_gather(const std::string& own) const;
  /// Whether any rank gave true. It also serves as a barrier.
  bool any(bool own) const;

  /// For Stretto's own use; null for a process alone.
  detail::Ranks* ranks() const { return ranks_.get(); }

 private:
  std::shared_ptr<detail::Ranks> ranks_;
};

/// Gives this thread, and `scope().threads`, this rank's part of its machine's processors. It
/// undoes the binding to one core that mpirun applies unasked.
void share_processors(const World& world);
/// This rank's GPU, by its local rank.
Device own_gpu(const World& world);

/// How the processes train one model. With one process, all are plain training. Each selects a
/// built-in `TrainingStrategy`.
enum class Strategy : std::uint8_t {
  all_reduce,        ///< Each takes a part of every batch, and all wait for the sum.
  parameter_server,  ///< Rank 0 steps as gradients arrive. The others compute them at their own
                     ///< pace.
  gossip,  ///< Each steps its own copy at its own pace, and averages it with a few others.
};

/// To whom a rank gossips, one after another.
enum class Topology : std::uint8_t {
  ring,         ///< The next and the one before.
  exponential,  ///< Those 1, 2, 4 and so on ahead.
  complete,     ///< All.
};

/// How several processes train together.
struct Options {
  World world;
  Strategy strategy = Strategy::all_reduce;
  // For all_reduce.
  bool sync_batch_norm = false;  ///< Whether statistics are over all the ranks' samples.
  bool shard_optimizer = false;  ///< Whether each parameter's optimizer state is on only one rank.
  bool bf16_gradients = false;   ///< Whether gradients are sent, and summed, in 16 bits.
  int64_t bucket_bytes = 4 << 20;  ///< How much is all-reduced at once, during backward.
  // For the others.
  int64_t max_staleness = 4;  ///< The most steps by which a server's gradient may be out of date.
  Topology topology = Topology::ring;
};

}  // namespace parallel
}  // namespace stretto
