// One call of `fit`, which the strategy runs.
#include "trainer/loop/loop.h"
#include "trainer/loop/memory_need.h"
#include "trainer/parallel/messages.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// A rank that didn't run the loop has seen only a part of the run. This is also a barrier, which
// keeps every rank here until rank 0 has written the folder.
void broadcast_outcome(State& state) {
  const parallel::World& world = state.parallel.world;
  if (world.size() == 1) return;
  struct Outcome {
    Timestamp time;
    bool was_paused;
  };
  const std::string first =
      world.all_gather(Letter<Outcome>{{state.timestamp, state.pause_requested}}.bytes())[0];
  const Outcome outcome = Letter<Outcome>::from({0, first}).head;
  state.timestamp = outcome.time;
  state.pause_requested = outcome.was_paused;
}

}  // namespace

void start_fit(State& state) {
  // Inside a model that is training, a part in evaluation mode is the user's choice.
  if (!state.model.module.is_training()) state.model.module.train();
  dispatch(Event::fit_start, state);
  state.model.module.to(*state.device);  // for layers that a callback has added
  check_memory_limit(state);
}

void fit(State& state, std::atomic<bool>& cancelled) {
  state.team->strategy->run(state, [&] {
    start_fit(state);
    for (Loop loop(state, cancelled); loop.advance();) {
    }
  });
  broadcast_outcome(state);
}

}  // namespace stretto::detail
