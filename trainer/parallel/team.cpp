#include "trainer/parallel/team.h"

#include "base/format.h"
#include "nn/tree.h"
#include "stretto/autograd/ops.h"
#include "trainer/parallel/strategies.h"

namespace stretto::detail {
namespace {

using parallel::Strategy;

void check(const State& state) {
  const parallel::Options& o = state.parallel;
  if (o.strategy != Strategy::all_reduce &&
      (o.sync_batch_norm || o.shard_optimizer || o.bf16_gradients))
    fail<ValueError>(
        "sync_batch_norm, shard_optimizer and bf16_gradients need the strategy all_reduce.");
  if (o.strategy != Strategy::all_reduce && !state.phases.empty())
    fail<ValueError>("phases need the strategy all_reduce, or a TrainingStrategy of your own.");
  const parallel::Options defaults;
  const std::pair<const char*, bool> builtin_settings[] = {
      {"strategy", o.strategy != defaults.strategy},
      {"shard_optimizer", o.shard_optimizer},
      {"bf16_gradients", o.bf16_gradients},
      {"bucket_bytes", o.bucket_bytes != defaults.bucket_bytes},
      {"max_staleness", o.max_staleness != defaults.max_staleness},
      {"topology", o.topology != defaults.topology}};
  for (const auto& [name, is_set] : builtin_settings) {
    if (is_set && state.strategy)
      fail<ValueError>(
          "parallel.{} is a setting of the built-in strategies, which `strategy` replaces. Leave "
          "one of them out.",
          name);
  }
  if (o.max_staleness < 1 || o.bucket_bytes < 1)
    fail<ValueError>("max_staleness and the bucket's size must be at least 1; got {} and {}.",
                     o.max_staleness, o.bucket_bytes);
  if (o.sync_batch_norm && state.microbatch_size == kAutoMicrobatch)
    fail<ValueError>(
        "sync_batch_norm needs the ranks to keep in step, so microbatch_size can't be auto. Give a "
        "number.");
  if (state.eval_mode == EvalMode::rank && (o.world.size() < 2 || state.eval.empty()))
    fail<ValueError>(
        "an evaluating rank needs data to evaluate on, and at least two processes: start them with "
        "mpirun -n 2.");
}

// Of a few samples' whole numbers. Reals may differ in their last bits between processors.
std::uint64_t fingerprint(const data::Dataset& dataset) {
  const int64_t last = dataset.size() - 1;
  std::uint64_t key = 0;
  if (last < 0) return key;
  for (const auto& [name, values] :
       NamedTensors(dataset.get({0, last / 3, last / 2, last}).tensors())) {
    if (is_floating(values.dtype())) continue;
    for (const int64_t value : values.to_vector<int64_t>()) key = mix_key(key, value);
  }
  return key;
}

// What would make the ranks wait for one another for ever, or sum unlike things.
void require_alike(const State& state) {
  std::uint64_t shapes = mix_key(0, state.base_model ? state.base_model->digest : "");
  for (const std::string& name : frozen_base_weights(state)) shapes = mix_key(shapes, name);
  for (const auto& [name, values] : state.model.module.state_dict())
    shapes = mix_key(mix_key(shapes, name), to_string(values.shape()));
  std::vector<std::string> to_evaluate;
  for (const Evaluator& evaluator : state.eval)
    to_evaluate.push_back(std::to_string(evaluator.loader.dataset().size()));
  const std::vector<std::string> all = state.parallel.world.all_gather(
      formatted("{} samples ({:x}) in batches of {}, [{}] to evaluate, seed {}, model {:x}, and "
                "batch {} of {} in epoch {}",
                state.train.dataset().size(), fingerprint(state.train.dataset()),
                state.train.options().batch_size, join(to_evaluate), state.seed, shapes,
                state.timestamp.batch, state.max_duration, state.timestamp.epoch));
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] != all[0])
      fail<ValueError>(
          "rank {} has {}, but rank 0 has {}. All need the same data, model and checkpoint.", rank,
          all[rank], all[0]);
  }
}

}  // namespace

Team::Team(State& state) : trainers(state.parallel.world), base_weights(state) {
  check(state);
  const parallel::World& world = state.parallel.world;
  const bool has_evaluator = state.eval_mode == EvalMode::rank;
  if (has_evaluator) trainers = world.ranks()->first(world.size() - 1);
  if (has_evaluator && world.rank() == world.size() - 1) strategy = evaluating_strategy();
  else strategy = state.strategy ? *state.strategy : builtin_strategy(state.parallel, trainers);
  state.peers = strategy->choose_peers(trainers.size() > 1 ? trainers : parallel::World());
}

void Team::start(State& state) const {
  if (state.parallel.world.size() > 1) require_alike(state);
  strategy->start(state);
}

void broadcast_weights(const State& state, const parallel::World& world) {
  if (world.size() == 1) return;
  const std::set<std::string> known_to_all = frozen_base_weights(state);
  for (const auto& [name, values] : state.model.module.state_dict()) {
    if (!known_to_all.contains(name)) world.broadcast(values);
  }
}

// One message for each type, since a model has hundreds of small buffers.
void broadcast_buffers(const State& state) {
  const parallel::World& world = state.peers;
  if (world.size() == 1) return;
  std::map<DType, std::vector<Tensor>> by_type;
  for (const auto& [name, values] : buffers_of(state.model.module))
    by_type[values.dtype()].push_back(values);
  for (const auto& [dtype, parts] : by_type) {
    std::vector<Tensor> flat;
    for (const Tensor& part : parts) flat.push_back(part.flatten());
    const Tensor all = cat(flat);
    world.broadcast(all);
    int64_t offset = 0;
    for (const Tensor& part : parts) {
      if (world.rank() > 0) part.copy_(all.narrow(0, offset, part.numel()).view(part.shape()));
      offset += part.numel();
    }
  }
}

NamedTensors buffers_of(const nn::Module& module) {
  NamedTensors buffers;
  for (const auto& [path, part] : module.named_modules()) {
    for (const auto& [name, values] : nn::detail::members_of(part).buffers)
      buffers[nn::detail::child_path(path, name)] = values->detach();
  }
  return buffers;
}

}  // namespace stretto::detail
