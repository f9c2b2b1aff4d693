#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The training loop. It keeps the back end, threads, allocator and GPU settings of the scope it
/// was made in. Copies share one run.
class Trainer {
 public:
  /// Checks the options, claims `save_folder`, and loads a checkpoint if asked to.
  explicit Trainer(TrainerOptions options);

  /// Trains until `max_duration`, or until a callback asks to stop or pause.
  void fit();
  /// Trains for this much longer.
  void fit(Time duration);
  /// One batch of `fit`, with all that is due after it. Returns false once the run has ended or
  /// paused. The time between calls doesn't count as training.
  bool step();
  /// The same on the caller's batch, which it is done with on return. No `train` loader is needed.
  bool step(const Batch& batch);
  /// Makes the run pause after its present or next batch. Any thread, and a signal handler, may
  /// call it.
  void cancel() const noexcept;
  /// Scores the model on the Trainer's evaluators, or on others.
  Scalars eval() { return eval(state().eval); }
  Scalars eval(const Evaluators& evaluators);
  /// The model's outputs for every sample, in the loader's order.
  Tensor predict(const data::Loader& loader);
  /// Writes a checkpoint that `load_path` can resume. Every rank must call this, and `eval`.
  void save_checkpoint(const std::string& path) const;
  /// The same in memory, for `load_bytes`.
  std::string checkpoint_bytes() const;

  /// All of the run, open to change.
  State& state();
  const State& state() const;

 private:
  class Run;
  std::shared_ptr<Run> run_;
};

}  // namespace stretto
