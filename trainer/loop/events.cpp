// The table of events, and their dispatch to algorithms, callbacks, loggers and the checkpointer.
#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "trainer/loop/steps.h"
#include "trainer/parallel/team.h"

namespace stretto {
namespace {

// Algorithms run in reverse at an event that closes another, so that their changes nest.
enum class AlgorithmOrder : std::uint8_t { given, reversed };

struct EventRow {
  const char* name;
  AlgorithmOrder order = AlgorithmOrder::given;
};

constexpr auto kEvents = std::to_array<EventRow>({
    {"init"},
    {"before_load"},
    {"after_load", AlgorithmOrder::reversed},
    {"fit_start"},
    {"iteration_start"},
    {"epoch_start"},
    {"before_dataloader"},
    {"after_dataloader", AlgorithmOrder::reversed},
    {"batch_start"},
    {"before_train_batch"},
    {"before_forward"},
    {"after_forward", AlgorithmOrder::reversed},
    {"before_loss"},
    {"after_loss", AlgorithmOrder::reversed},
    {"before_backward"},
    {"after_backward", AlgorithmOrder::reversed},
    {"after_train_batch", AlgorithmOrder::reversed},
    {"batch_end"},
    {"batch_checkpoint"},
    {"epoch_end"},
    {"epoch_checkpoint"},
    {"iteration_end"},
    {"iteration_checkpoint"},
    {"fit_end"},
    {"eval_standalone_start"},
    {"eval_before_all"},
    {"eval_start"},
    {"eval_batch_start"},
    {"eval_before_forward"},
    {"eval_after_forward", AlgorithmOrder::reversed},
    {"eval_batch_end"},
    {"eval_end"},
    {"eval_after_all", AlgorithmOrder::reversed},
    {"eval_standalone_end"},
    {"predict_start"},
    {"predict_batch_start"},
    {"predict_before_forward"},
    {"predict_after_forward", AlgorithmOrder::reversed},
    {"predict_batch_end"},
    {"predict_end"},
});
static_assert(kEvents.size() == static_cast<std::size_t>(Event::predict_end) + 1);

const EventRow& event_row(Event event) { return kEvents.at(static_cast<std::size_t>(event)); }

// The list is a copy, since a listener may change the State's own.
template <class Listener>
void dispatch_to(std::vector<Handle<Listener>> listeners, Event event, State& state) {
  if constexpr (std::is_same_v<Listener, Algorithm>) {
    std::stable_sort(listeners.begin(), listeners.end(),
                     [](const auto& a, const auto& b) { return a->place() < b->place(); });
    if (event_row(event).order == AlgorithmOrder::reversed)
      std::reverse(listeners.begin(), listeners.end());
  }
  for (const Handle<Listener>& listener : listeners) listener->on(event, state);
}

}  // namespace

std::string to_string(Event event) { return event_row(event).name; }

std::string Callback::name() const { return class_name(typeid(*this)); }

void detail::dispatch(Event event, State& state) {
  if (event == Event::init) {  // loggers and callbacks must be ready before an algorithm logs
    dispatch_to(state.loggers, event, state);
    dispatch_to(state.callbacks, event, state);
    dispatch_to(state.algorithms, event, state);
  } else {
    dispatch_to(state.algorithms, event, state);
    dispatch_to(state.callbacks, event, state);
    dispatch_to(state.loggers, event, state);
  }
  if (Checkpointer* checkpointer = checkpointer_of(state)) checkpointer->on(event, state);
}

void detail::flush_log(State& state) {
  const Scalars record = std::exchange(state.pending_log, {});
  if (record.empty()) return;
  for (const Handle<Logger>& logger : state.loggers) logger->log(record, state);
  if (Checkpointer* checkpointer = checkpointer_of(state)) checkpointer->log(record, state);
}

}  // namespace stretto
