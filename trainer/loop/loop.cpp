#include "trainer/loop/loop.h"

#include "data/arriving.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/loop/sanity.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {

Loop::Loop(State& state, std::atomic<bool>& cancelled)
    : state_(state), now_(state.timestamp), cancelled_(cancelled), measuring_(state) {
  agree();
}

bool Loop::advance(const Batch* given) {
  for (bool has_trained = false; !has_trained && !is_over();) {
    if (!is_in_epoch_) begin_epoch();
    has_trained = has_batches_left() && !is_over();
    if (has_trained) run_batch(given);
    if (!has_batches_left() && !is_over()) end_epoch();
  }
  if (!is_over()) return true;
  finish();
  return false;
}

bool Loop::step(const Batch* given) {
  last_lap_ = Instant::now();
  if (!advance(given)) return false;
  lap(true);
  return true;
}

bool Loop::has_batches_left() const { return now_.batch_in_epoch < state_.batches_per_epoch(); }

bool Loop::is_between_iterations() const {
  return state_.iteration_epochs > 0 && now_.epoch % state_.iteration_epochs == 0;
}

// An epoch whose batches are all done still gets its ending, unless the run only pauses.
bool Loop::is_over() const {
  return state_.pause_requested ||
         (has_batches_left() &&
          (state_.stop_requested || state_.clock().has_reached(state_.max_duration)));
}

void Loop::begin_epoch() {
  is_in_epoch_ = true;
  scope().random = {.seed = state_.seed, .step = now_.batch, .site = mix_key(0, "epoch start")};
  if (now_.batch_in_epoch == 0 && is_between_iterations()) dispatch(Event::iteration_start, state_);
  if (now_.batch_in_epoch == 0) dispatch(Event::epoch_start, state_);
  agree();
}

BatchCounts Loop::train(const Batch* given) {
  if (given != nullptr) {
    batches_.reset();
    return load_and_train(state_, [&] { return Arriving(*given, *state_.device).batch; }, false);
  }
  const data::Shard shard = own_shard(state_);
  if (!batches_)
    batches_ = state_.train.epoch(now_.epoch, now_.batch_in_epoch, *state_.device, shard);
  const data::Portion own = state_.train.portion(now_.batch_in_epoch, shard);
  scope().random.first_sample = own.first;
  return load_and_train(state_, *batches_, own.size == 0);
}

void Loop::run_batch(const Batch* given) {
  const Timestamp before = now_;
  std::optional<Override<Batch>>
      borrowed;  // so that the State keeps no view of the caller's memory
  std::optional<Override<Targets>> borrowed_labels;
  if (given != nullptr) borrowed.emplace(state_.batch, Batch());
  if (given != nullptr) borrowed_labels.emplace(state_.loss_targets, Targets());
  scope().random = {.seed = state_.seed, .step = now_.batch};
  const BatchCounts counts =
      state_.team->strategy->train_batch(state_, [this, given] { return train(given); });
  ++now_.batch;
  ++now_.batch_in_epoch;
  lap(true);
  agree(counts);
  dispatch(Event::batch_end, state_);
  flush_log(state_);
  measuring_.poll();
  if (state_.clock().has_passed(state_.eval_interval, before)) measure(false);
  if (cancelled_.exchange(false)) state_.pause_requested = true;
  offer_checkpoint(Event::batch_checkpoint);
  agree();
}

void Loop::end_epoch() {
  is_in_epoch_ = false;
  batches_.reset();
  const Timestamp before = now_;
  scope().random = {.seed = state_.seed, .step = now_.batch, .site = mix_key(0, "epoch end")};
  ++now_.epoch;
  now_.batch_in_epoch = 0;
  dispatch(Event::epoch_end, state_);
  if (state_.clock().has_passed(state_.eval_interval, before)) measure(false);
  flush_log(state_);
  offer_checkpoint(Event::epoch_checkpoint);
  if (is_between_iterations()) {
    dispatch(Event::iteration_end, state_);
    dispatch(Event::iteration_checkpoint, state_);
  }
  agree();
}

void Loop::finish() {
  batches_.reset();
  state_.team->strategy->finish(state_);
  if (state_.pause_requested) return measuring_.finish();
  dispatch(Event::fit_end, state_);
  require_finite_weights(state_);
  if (state_.eval_interval.value > 0) measure(true);
  for (const Handle<Callback>& callback : state_.callbacks) {
    auto* best = dynamic_cast<callbacks::BestWeights*>(&*callback);
    if (best == nullptr || state_.eval_interval.value == 0) continue;
    save_if(state_.save_interval.value > 0);
    best->restore(state_);
    measure(true);
  }
  measuring_.finish();
  lap(false);
  flush_log(state_);
  for (const Handle<Logger>& logger : state_.loggers) logger->finish(state_);
  save_if(state_.save_interval.value > 0);
  if (Checkpointer* checkpointer = checkpointer_of(state_)) checkpointer->finish(state_);
}

// The listeners go first, so that the checkpoint holds what they do at this event.
void Loop::offer_checkpoint(Event event) {
  dispatch(event, state_);
  save_if(state_.clock().has_passed(state_.save_interval, std::exchange(last_save_check_, now_)));
}

// Rank 0's clock decides what is due, but any peer may pause. No moment is saved twice.
void Loop::save_if(bool is_due) {
  Checkpointer* const checkpointer = checkpointer_of(state_);
  if (checkpointer == nullptr || state_.save_num_checkpoints_to_keep == 0) return;
  const std::tuple moment{now_.epoch, now_.batch, state_.evaluated_batch, state_.stop_requested};
  const bool is_wanted = state_.pause_requested || (is_due && state_.peers.rank() == 0);
  if (!state_.peers.any(is_wanted && moment != saved_moment_)) return;
  require_finite_weights(state_);
  checkpointer->save(state_);
  saved_moment_ = moment;
}

// The record has the time of the weights, so the wall clock counts only earlier measurements.
void Loop::measure(bool is_last) {
  lap(true);
  measuring_.measure(is_last);
  flush_log(state_);
  lap(false);
}

// Peers add up their counts, take rank 0's time, and stop or pause if any of them wants to.
void Loop::agree(const BatchCounts& own) {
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

double Loop::waited() const {
  const Ranks* ranks = state_.parallel.world.ranks();
  return ranks != nullptr ? ranks->waited() : 0;
}

// Moves the clocks on.
void Loop::lap(bool was_training) {
  const Instant::time_point previous = std::exchange(last_lap_, Instant::now());
  const double seconds = std::chrono::duration<double>(last_lap_ - previous).count();
  const double waited_before = std::exchange(last_waited_, waited());
  now_.wall_seconds += seconds;
  if (!was_training) return;
  now_.train_seconds += seconds;
  now_.communication_seconds += last_waited_ - waited_before;
}

}  // namespace stretto::detail
