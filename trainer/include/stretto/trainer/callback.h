#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

struct State;

/// The moments of a run, in the order in which they come. Their names are Composer's.
enum class Event : std::uint8_t {
  init,
  before_load,
  after_load,
  fit_start,
  iteration_start,
  epoch_start,
  before_dataloader,
  after_dataloader,
  batch_start,
  before_train_batch,
  before_forward,  // this and the next five come for each microbatch of each phase
  after_forward,
  before_loss,
  after_loss,
  before_backward,
  after_backward,
  after_train_batch,  // once for each phase, before its update
  batch_end,
  batch_checkpoint,
  epoch_end,
  epoch_checkpoint,
  iteration_end,
  iteration_checkpoint,
  fit_end,

  eval_standalone_start,
  eval_before_all,
  eval_start,
  eval_batch_start,
  eval_before_forward,
  eval_after_forward,
  eval_batch_end,
  eval_end,
  eval_after_all,
  eval_standalone_end,

  predict_start,
  predict_batch_start,
  predict_before_forward,
  predict_after_forward,
  predict_batch_end,
  predict_end,
};

/// "batch_end" and so on.
std::string to_string(Event event);

/// Receives every event, and may change the State.
class Callback {
 public:
  Callback() = default;
  Callback(const Callback&) = default;
  Callback& operator=(const Callback&) = default;
  virtual ~Callback() = default;

  virtual void on(Event event, State& state) = 0;  ///< Called at each event.

  /// What a checkpoint must keep for this callback to go on as if it had never stopped.
  virtual NamedTensors state_dict() const { return {}; }
  virtual void load_state_dict(const NamedTensors& /*state*/) {}  ///< Takes that back.
  /// Its name in checkpoints. The default is the class's.
  virtual std::string name() const;
};

/// A callback that changes how training goes. Algorithms run before callbacks, in their given
/// order, and in the reverse order at the `after_` events, so that their changes nest.
class Algorithm : public Callback {
 public:
  /// An algorithm that must come before the others returns less than 0, and after them more.
  virtual int place() const { return 0; }
};

/// Calls a function at one event. It serves as an algorithm or as a callback.
class OnEvent final : public Algorithm {
 public:
  OnEvent(Event event, std::function<void(State&)> action)
      : event_(event), action_(std::move(action)) {}
  void on(Event event, State& state) override {
    if (event == event_) action_(state);
  }

 private:
  Event event_;
  std::function<void(State&)> action_;
};

/// Numbers by name, such as "train/loss".
using Scalars = std::map<std::string, double>;

/// A callback that also receives what is logged: one record for each batch and each evaluation.
class Logger : public Callback {
 public:
  virtual void log(const Scalars& record, const State& state) = 0;  ///< Receives one record.
  /// The last call of a `fit` that succeeded, after its final evaluation.
  virtual void finish(const State& /*state*/) {}
  void on(Event /*event*/, State& /*state*/) override {}
};

/// A logger that calls a function with each record.
class OnRecord final : public Logger {
 public:
  explicit OnRecord(std::function<void(const Scalars&, const State&)> action)
      : action_(std::move(action)) {}
  void log(const Scalars& record, const State& state) override { action_(record, state); }

 private:
  std::function<void(const Scalars&, const State&)> action_;
};

}  // namespace stretto
