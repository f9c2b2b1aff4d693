// One call of `fit`, in whichever role this process has.
#include "trainer/loop/loop.h"
#include "trainer/loop/memory_need.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// Workers and an evaluator have seen only a part of the run. It also keeps every rank here until
// rank 0 has written the folder.
void share_outcome(State& state) {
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
  state.model.module.train();
  send(Event::fit_start, state);
  state.model.module.to(*state.device);  // for layers that a callback has added
  check_memory_limit(state);
}

void fit(State& state, std::atomic<bool>& cancelled) {
  const Role role = state.team->role;
  if (role != Role::evaluator) start_fit(state);
  if (role == Role::evaluator) {
    serve_evaluations(state);
  } else if (role == Role::worker) {
    work_on_jobs(state);
  } else {
    for (Loop loop(state, cancelled); loop.advance();) {
    }
  }
  share_outcome(state);
}

}  // namespace stretto::detail
