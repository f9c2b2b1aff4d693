#include "recipes/ranks.h"

#include "stretto/tensor/scope.h"

namespace stretto::recipe {

parallel::World join_ranks(double timeout_seconds) {
  parallel::World world = parallel::World::launched(timeout_seconds);
  if (world.size() > 1) parallel::share_processors(world);
  if (world.rank() > 0) scope().log = nullptr;
  return world;
}

parallel::World join_ranks(const Setting& recipe) {
  const Setting& timeout = recipe["parallel"]["timeout"];
  if (timeout.time().unit != TimeUnit::second || timeout.time().value == 0)
    timeout.refuse("a time in seconds, such as 300sec");
  parallel::World world = join_ranks(timeout.time().value);
  Setting shared = recipe;
  for (const char* own : {"threads", "device", "backend", "memory_limit"})
    shared.entry(own).assign({});
  const std::vector<std::string> all = world.all_gather(to_yaml(shared));
  const Setting first = parse_yaml(all[0], "rank 0's recipe");
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    const Setting theirs = parse_yaml(all[rank], "another rank's recipe");
    if (const Setting* differing = theirs.first_difference(first))
      fail<ValueError>(
          "rank {}'s recipe differs from rank 0's in {}. Give all the same one, from the same "
          "working folder.",
          rank, differing->path);
  }
  return world;
}

parallel::Options parallel_options(const Setting& keys, const parallel::World& world) {
  using parallel::Strategy;
  using parallel::Topology;
  return {world,
          keys["strategy"].choice<Strategy>({{"all_reduce", Strategy::all_reduce},
                                             {"parameter_server", Strategy::parameter_server},
                                             {"gossip", Strategy::gossip}}),
          keys["sync_batch_norm"].boolean(),
          keys["shard_optimizer"].boolean(),
          keys["bf16_gradients"].boolean(),
          keys["bucket_size"].bytes(),
          keys["max_staleness"].integer(1),
          keys["topology"].choice<Topology>({{"ring", Topology::ring},
                                             {"exponential", Topology::exponential},
                                             {"complete", Topology::complete}})};
}

Device device_named(const std::string& name, const parallel::World& world) {
  const Device device = parse_device(name);
  return device == Device::cpu() || name.find(':') != std::string::npos ? device
                                                                        : parallel::own_gpu(world);
}

}  // namespace stretto::recipe
