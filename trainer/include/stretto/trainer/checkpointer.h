// Where checkpoints go. See examples/memory_checkpointer.h for a checkpointer of your own.
#pragma once

#include <string_view>

#include "stretto/trainer/callback.h"

namespace stretto {

/// Stores checkpoints and finds the latest again; `save_folder` selects the built-in one. It also
/// receives the events and the records, after the loggers, so that it can keep logs beside them.
class Checkpointer : public Logger {
 public:
  /// Called at each `save_interval`, at a pause and at the end, on every one of `state.peers`.
  virtual void save(const State& state) = 0;
  /// Called on every rank if `autoresume` is set. Returns false if nothing has been saved yet.
  virtual bool resume(State& state) = 0;
  void log(const Scalars& /*record*/, const State& /*state*/) override {}
};

/// The contents of a checkpoint file, or only its weights under `save_weights_only`. Every one of
/// `state.peers` must call this. Rank 0 gets the bytes, and the others an empty string.
std::string checkpoint_to_bytes(const State& state);
/// Resumes from those bytes as `autoresume` does, so file loggers drop what they wrote later.
void resume_from_bytes(State& state, std::string_view bytes);

}  // namespace stretto
