#include "trainer/parallel/strategies.h"

#include <list>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/parallel/coordinator.h"
#include "trainer/parallel/evaluator_rank.h"
#include "trainer/parallel/gradient_sum.h"
#include "trainer/parallel/shards.h"
#include "trainer/parallel/team.h"

namespace stretto {

void TrainingStrategy::start(State& state) { detail::broadcast_weights(state, state.peers); }

namespace detail {
namespace {

// Synchronous data parallelism: the peers sum their gradients, and all take the same step.
class AllReduceStrategy final : public TrainingStrategy {
 public:
  void start(State& state) override {
    state.peers.ranks()->connect(*state.device);
    TrainingStrategy::start(state);
    if (!state.parallel.shard_optimizer) return;
    for (const auto& [phase, optimizer] : state.optimizers())
      shards_.emplace_back(optimizer, state.peers);
  }

  BatchCounts train_batch(State& state, const std::function<BatchCounts()>& local) override {
    const BatchCounts counts = local();
    broadcast_buffers(state);
    return counts;
  }

  void prepare_gradients(State& state) override {
    std::shared_ptr<GradientSum>& sum = sums_[state.phase];
    if (!sum) sum = std::make_shared<GradientSum>();
    sum->begin(state);
  }

  // The all-reduce overlaps the last backward pass, unless that pass may have to be retried.
  void backward(State& state, const Tensor& loss, bool is_last_microbatch) override {
    if (is_last_microbatch && state.microbatch_size != kAutoMicrobatch)
      sums_.at(state.phase)->backward_and_send(loss);
    else loss.backward();
  }

  void reduce_gradients(State& state) override { sums_.at(state.phase)->finish(); }

  NamedTensors gather_state(const State& state) override {
    OptimizerBuffers others;
    for (const Shards& shards : shards_) others.merge(shards.gather());
    return under_checkpoint_keys(state, others);
  }

 private:
  std::map<std::string, std::shared_ptr<GradientSum>> sums_;  // each phase has its own buckets
  std::list<Shards> shards_;
};

// Any rank of a parameter server or of gossip. None waits for another, so none has peers.
class AsynchronousStrategy : public TrainingStrategy {
 public:
  parallel::World choose_peers(const parallel::World& /*trainers*/) override { return {}; }
  void start(State& state) override { broadcast_weights(state, state.team->trainers); }
};

// Rank 0 runs the loop, but its batches are computed as jobs, wherever a rank is free.
class CoordinatorStrategy final : public AsynchronousStrategy {
 public:
  void run(State& /*state*/, const std::function<void()>& loop) override {
    coordinator_.reset();
    loop();
  }
  BatchCounts train_batch(State& state, const std::function<BatchCounts()>& /*local*/) override {
    return coordinator(state).step();
  }
  void finish(State& state) override { coordinator(state).finish(); }

 private:
  // It is made at first use, since `fit_start` may still change the State.
  Coordinator& coordinator(State& state) {
    if (!coordinator_) coordinator_ = std::make_unique<Coordinator>(state);
    return *coordinator_;
  }

  std::unique_ptr<Coordinator> coordinator_;
};

struct WorkerStrategy final : AsynchronousStrategy {
  void run(State& state, const std::function<void()>& /*loop*/) override {
    start_fit(state);
    work_on_jobs(state);
  }
};

struct EvaluatingStrategy final : TrainingStrategy {
  void run(State& state, const std::function<void()>& /*loop*/) override {
    serve_evaluations(state);
  }
};

}  // namespace

Handle<TrainingStrategy> builtin_strategy(const parallel::Options& options,
                                          const parallel::World& trainers) {
  if (trainers.size() == 1) return TrainingStrategy();
  if (options.strategy == parallel::Strategy::all_reduce) return AllReduceStrategy();
  if (trainers.rank() == 0) return CoordinatorStrategy();
  return WorkerStrategy();
}

Handle<TrainingStrategy> evaluating_strategy() { return EvaluatingStrategy(); }

}  // namespace detail
}  // namespace stretto
