#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "trainer/loop/steps.h"

namespace stretto {
namespace {

constexpr std::array<std::string_view, static_cast<std::size_t>(Event::predict_end) + 1>
    kEventNames = {"init",
                   "before_load",
                   "after_load",
                   "fit_start",
                   "iteration_start",
                   "epoch_start",
                   "before_dataloader",
                   "after_dataloader",
                   "batch_start",
                   "before_train_batch",
                   "before_forward",
                   "after_forward",
                   "before_loss",
                   "after_loss",
                   "before_backward",
                   "after_backward",
                   "after_train_batch",
                   "batch_end",
                   "batch_checkpoint",
                   "epoch_end",
                   "epoch_checkpoint",
                   "iteration_end",
                   "iteration_checkpoint",
                   "fit_end",
                   "eval_standalone_start",
                   "eval_before_all",
                   "eval_start",
                   "eval_batch_start",
                   "eval_before_forward",
                   "eval_after_forward",
                   "eval_batch_end",
                   "eval_end",
                   "eval_after_all",
                   "eval_standalone_end",
                   "predict_start",
                   "predict_batch_start",
                   "predict_before_forward",
                   "predict_after_forward",
                   "predict_batch_end",
                   "predict_end"};

std::string_view name_of(Event event) { return kEventNames.at(static_cast<std::size_t>(event)); }

// The list is a copy, since a listener may change the State's own.
template <class Listener>
void tell(std::vector<Handle<Listener>> listeners, Event event, State& state,
          bool reversed = false) {
  if constexpr (std::is_same_v<Listener, Algorithm>) {
    std::stable_sort(listeners.begin(), listeners.end(),
                     [](const auto& a, const auto& b) { return a->place() < b->place(); });
  }
  if (reversed) std::reverse(listeners.begin(), listeners.end());
  for (const Handle<Listener>& listener : listeners) listener->on(event, state);
}

}  // namespace

std::string to_string(Event event) { return std::string(name_of(event)); }

std::string Callback::name() const { return class_name(typeid(*this)); }

void detail::send(Event event, State& state) {
  if (event == Event::init) {  // loggers and callbacks must be ready before an algorithm logs
    tell(state.loggers, event, state);
    tell(state.callbacks, event, state);
    tell(state.algorithms, event, state);
    return;
  }
  tell(state.algorithms, event, state, name_of(event).find("after_") != std::string_view::npos);
  tell(state.callbacks, event, state);
  tell(state.loggers, event, state);
}

void detail::flush_log(State& state) {
  const Scalars record = std::exchange(state.pending_log, {});
  if (record.empty()) return;
  for (const Handle<Logger>& logger : state.loggers) logger->log(record, state);
}

}  // namespace stretto
