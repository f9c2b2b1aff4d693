#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The training loop. It keeps the back end, threads, allocator and GPU settings of the scope it
/// was made in.
class Trainer {
 public:
  /// Checks the options, claims `save_folder`, and loads a checkpoint if asked to.
  explicit Trainer(TrainerOptions options);

  /// Trains until `max_duration`, or until a callback asks to stop or pause.
  void fit();
  /// Trains for this much longer.
  void fit(Time duration);
  /// Scores the model on the Trainer's evaluators, or on others.
  Scalars eval() { return eval(state_.eval); }
  Scalars eval(const Evaluators& evaluators);
  /// The model's outputs for every sample, in the loader's order.
  Tensor predict(const data::Loader& loader);
  /// Writes a checkpoint that `load_path` can resume. Every rank must call this, and `eval`.
  void save_checkpoint(const std::string& path) const;

  State& state() { return state_; }
  const State& state() const { return state_; }

 private:
  void load();

  State state_;
  Scope scope_;
  bool has_just_resumed_ = false;
};

}  // namespace stretto
