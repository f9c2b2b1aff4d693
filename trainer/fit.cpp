// The training loop.
#include <chrono>

#include "trainer/measuring.h"
#include "trainer/parallel/coordinator.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

class Fit {
 public:
  explicit Fit(State& state) : state_(state), now_(state.timestamp), measuring_(state) {}

  void run() {
    if (state_.team->role == Role::coordinator) coordinator_.emplace(state_);
    agree();
    while (!is_over()) run_epoch();
    if (coordinator_) coordinator_->finish();
    if (state_.pause_requested) return measuring_.finish();
    send(Event::fit_end, state_);
    if (state_.eval_interval.value > 0) measure(true);
    measuring_.finish();
    lap(false);
    flush_log(state_);
    for (const Handle<Logger>& logger : state_.loggers) logger->finish(state_);
  }

 private:
  using Instant = std::chrono::steady_clock;

  bool has_batches_left() const { return now_.batch_in_epoch < state_.batches_per_epoch(); }
  bool is_between_iterations() const {
    return state_.iteration_epochs > 0 && now_.epoch % state_.iteration_epochs == 0;
  }

  // An epoch whose batches are all done still gets its ending, unless the run only pauses.
  bool is_over() const {
    return state_.pause_requested ||
           (has_batches_left() &&
            (state_.stop_requested || state_.clock().has_reached(state_.max_duration)));
  }

  void run_epoch() {
    scope().random = {.seed = state_.seed, .step = now_.batch, .site = mix_key(0, "epoch start")};
    if (now_.batch_in_epoch == 0 && is_between_iterations()) send(Event::iteration_start, state_);
    if (now_.batch_in_epoch == 0) send(Event::epoch_start, state_);
    std::optional<data::Epoch> batches;
    if (!coordinator_)
      batches =
          state_.train.epoch(now_.epoch, now_.batch_in_epoch, *state_.device, own_shard(state_));
    agree();
    while (has_batches_left() && !is_over()) run_batch(batches);
    if (!is_over()) end_epoch();
  }

  void run_batch(std::optional<data::Epoch>& batches) {
    const Timestamp before = now_;
    const data::Portion own = state_.train.portion(now_.batch_in_epoch, own_shard(state_));
    scope().random = {.seed = state_.seed, .step = now_.batch, .first_sample = own.first};
    const BatchCounts counts =
        coordinator_ ? coordinator_->step() : load_and_train(state_, *batches, own.size == 0);
    ++now_.batch;
    ++now_.batch_in_epoch;
    lap(true);
    agree(counts);
    send(Event::batch_end, state_);
    flush_log(state_);
    measuring_.poll();
    if (state_.clock().has_passed(state_.eval_interval, before)) measure(false);
    send(Event::batch_checkpoint, state_);
    agree();
  }

  void end_epoch() {
    const Timestamp before = now_;
    scope().random = {.seed = state_.seed, .step = now_.batch, .site = mix_key(0, "epoch end")};
    ++now_.epoch;
    now_.batch_in_epoch = 0;
    send(Event::epoch_end, state_);
    if (state_.clock().has_passed(state_.eval_interval, before)) measure(false);
    flush_log(state_);
    send(Event::epoch_checkpoint, state_);
    if (is_between_iterations()) {
      send(Event::iteration_end, state_);
      send(Event::iteration_checkpoint, state_);
    }
    agree();
  }

  // The record has the time of the weights, so the wall clock counts only earlier measurements.
  void measure(bool is_last) {
    lap(true);
    measuring_.measure(is_last);
    flush_log(state_);
    lap(false);
  }

  // Peers add up their counts, take rank 0's time, and stop or pause if any of them wants to.
  void agree(const BatchCounts& own = {}) {
    const auto real = [](auto value) { return static_cast<double>(value); };
    const std::vector<double> all = summed(
        state_.peers, {real(own.samples), real(own.tokens), real(own.trained_samples),
                       real(own.trained_tokens), state_.peers.rank() == 0 ? now_.train_seconds : 0,
                       real(state_.stop_requested), real(state_.pause_requested)});
    now_.sample += static_cast<int64_t>(all[0]);
    now_.token += static_cast<int64_t>(all[1]);
    now_.trained_sample += static_cast<int64_t>(all[2]);
    now_.trained_token += static_cast<int64_t>(all[3]);
    now_.train_seconds = all[4];
    state_.stop_requested = all[5] > 0;
    state_.pause_requested = all[6] > 0;
  }

  double waited() const {
    const Ranks* ranks = state_.parallel.world.ranks();
    return ranks != nullptr ? ranks->waited() : 0;
  }

  // Moves the clocks on.
  void lap(bool was_training) {
    const Instant::time_point previous = std::exchange(last_lap_, Instant::now());
    const double seconds = std::chrono::duration<double>(last_lap_ - previous).count();
    const double waited_before = std::exchange(last_waited_, waited());
    now_.wall_seconds += seconds;
    if (!was_training) return;
    now_.train_seconds += seconds;
    now_.communication_seconds += last_waited_ - waited_before;
  }

  State& state_;
  Timestamp& now_;
  Measuring measuring_;
  std::optional<Coordinator> coordinator_;
  Instant::time_point last_lap_ = Instant::now();
  double last_waited_ = waited();
};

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

void fit(State& state) {
  if (state.team->role == Role::evaluator) {
    serve_evaluations(state);
  } else {
    state.model.module.train();
    send(Event::fit_start, state);
    state.model.module.to(*state.device);  // for layers that a callback has added
    if (state.team->role == Role::worker) work_on_jobs(state);
    else Fit(state).run();
  }
  share_outcome(state);
}

}  // namespace stretto::detail
