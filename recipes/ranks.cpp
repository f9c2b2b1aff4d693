#include "recipes/ranks.h"

#include "base/format.h"
#include "recipes/yaml.h"
#include "stretto/tensor/scope.h"

namespace stretto::recipe {

void fields(ParallelKeys& o, Fields& list) {
  using enum parallel::Strategy;
  using enum parallel::Topology;
  list.add(
      "strategy", o.strategy, "all_reduce, parameter_server or gossip",
      {{"all_reduce", all_reduce}, {"parameter_server", parameter_server}, {"gossip", gossip}});
  list.add("timeout", o.timeout, "how long a rank may keep the others waiting");
  list.add("sync_batch_norm", o.sync_batch_norm,
           "all_reduce: whether statistics are over all the ranks' samples");
  list.add("shard_optimizer", o.shard_optimizer,
           "all_reduce: whether each parameter's optimizer state is on only one rank");
  list.add("bf16_gradients", o.bf16_gradients, "all_reduce: whether gradients travel in 16 bits");
  list.add("bucket_size", o.bucket_size, "all_reduce: how much travels at once");
  list.add("max_staleness", o.max_staleness,
           "parameter_server: the most steps by which a gradient may be out of date")
      .at_least(1);
  list.add("topology", o.topology, "gossip: ring, exponential or complete",
           {{"ring", ring}, {"exponential", exponential}, {"complete", complete}});
}

parallel::World join_ranks(double timeout_seconds) {
  parallel::World world = parallel::World::launched(timeout_seconds);
  if (world.size() > 1) parallel::share_processors(world);
  if (world.rank() > 0) scope().log = nullptr;
  return world;
}

parallel::World join_ranks(const Setting& recipe) {
  const Time timeout = read_fields<ParallelKeys>(recipe["parallel"]).timeout;
  if (timeout.unit != TimeUnit::second || timeout.value == 0)
    recipe["parallel"]["timeout"].refuse("a time in seconds, such as 300sec");
  parallel::World world = join_ranks(timeout.value);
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
  auto o = read_fields<ParallelKeys>(keys);
  o.world = world;
  o.bucket_bytes = o.bucket_size.bytes();
  return o;
}

Device device_named(const std::string& name, const parallel::World& world) {
  const Device device = parse_device(name);
  return device == Device::cpu() || name.find(':') != std::string::npos ? device
                                                                        : parallel::own_gpu(world);
}

}  // namespace stretto::recipe
