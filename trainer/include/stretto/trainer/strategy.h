// How several processes train one model. See examples/local_sgd.h for a strategy of your own.
#pragma once

#include <functional>

#include "stretto/trainer/parallel.h"

namespace stretto {

struct State;

/// What one rank's part of a batch adds to the timestamp.
struct BatchCounts {
  int64_t samples = 0;  ///< As loaded.
  int64_t tokens = 0;
  int64_t trained_samples = 0;  ///< What was left after the algorithms had dropped some.
  int64_t trained_tokens = 0;

  void operator+=(const BatchCounts& more) {
    *this = {samples + more.samples, tokens + more.tokens, trained_samples + more.trained_samples,
             trained_tokens + more.trained_tokens};
  }
};

/// The points at which the training loop lets ranks communicate, in the order of their calls. The
/// defaults train one process; `parallel::Strategy` selects among the built-in implementations.
/// Communicate through `state.peers`, which leaves out a rank that only evaluates.
class TrainingStrategy {
 public:
  TrainingStrategy() = default;
  TrainingStrategy(const TrainingStrategy&) = default;
  TrainingStrategy& operator=(const TrainingStrategy&) = default;
  virtual ~TrainingStrategy() = default;

  /// Given all the ranks that train, returns `state.peers`: those that run the loop in lockstep
  /// with this one. The Trainer splits each batch among them, and merges their counts and metrics.
  virtual parallel::World choose_peers(const parallel::World& trainers) { return trainers; }
  /// Called once, after any checkpoint is loaded. The default broadcasts rank 0's weights.
  virtual void start(State& state);
  /// The whole of one `fit`. A rank that only serves the others need not call `loop`.
  /// `Trainer::step` doesn't come through here.
  virtual void run(State& /*state*/, const std::function<void()>& loop) { loop(); }
  /// One batch. `local` loads this rank's part and trains on it, the optimizer's step included.
  virtual BatchCounts train_batch(State& /*state*/, const std::function<BatchCounts()>& local) {
    return local();
  }

  /// Called before the first microbatch of each gradient. There is one for each phase, and
  /// another for SAM's second pass or for a retry with smaller microbatches.
  virtual void prepare_gradients(State& /*state*/) {}
  /// One microbatch's backward pass. Under `kAutoMicrobatch` it may run out of memory on some ranks
  /// and be retried on all, so it must not communicate then.
  virtual void backward(State& /*state*/, const Tensor& loss, bool /*is_last_microbatch*/) {
    loss.backward();
  }
  /// Called after the last microbatch, for the gradients of `state.optimizer`. The loss was divided
  /// by the count of all the peers, so the sum of their gradients is the whole batch's gradient.
  virtual void reduce_gradients(State& /*state*/) {}

  /// Called after the last batch of a `fit`, before its last evaluation, and also when it pauses.
  /// If it changes the weights, set `state.evaluated_batch` to -1, so that they are scored again.
  virtual void finish(State& /*state*/) {}

  /// Called on every peer for each checkpoint, which otherwise holds only rank 0's state. What it
  /// returns on rank 0 is added under those keys. Begin keys of your own with "strategy/".
  virtual NamedTensors gather_state(const State& /*state*/) { return {}; }
  /// Called on every rank that resumes, before `start`, with all of the checkpoint's tensors. They
  /// may be mapped from its file, so clone those that you keep.
  virtual void restore_state(State& /*state*/, const NamedTensors& /*checkpoint*/) {}
};

}  // namespace stretto
