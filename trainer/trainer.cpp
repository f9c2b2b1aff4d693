#include "stretto/trainer/trainer.h"

#include <chrono>
#include <cmath>
#include <set>

#include "kernels/format.h"
#include "stretto/optim/optimizers.h"
#include "trainer/checkpoint.h"
#include "trainer/run_folder.h"
#include "trainer/steps.h"

namespace stretto {
namespace {

using detail::send;

// One call of `fit`.
class Fit {
 public:
  explicit Fit(State& state) : state_(state), now_(state.timestamp) {}

  void run() {
    state_.model.module.train();
    send(Event::fit_start, state_);
    state_.model.module.to(*state_.device);  // for layers that a callback has added
    while (!is_over()) run_epoch();
    if (state_.pause_requested) return;
    send(Event::fit_end, state_);
    if (state_.eval_interval.value > 0) evaluate();
    detail::flush_log(state_);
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
    data::Epoch batches = state_.train.epoch(now_.epoch, now_.batch_in_epoch, *state_.device);
    while (has_batches_left() && !is_over()) run_batch(batches);
    if (!is_over()) end_epoch();
  }

  void run_batch(data::Epoch& batches) {
    const Timestamp before = now_;
    const BatchRules& rules = state_.batch_rules;
    scope().random = {.seed = state_.seed, .step = now_.batch};
    send(Event::before_dataloader, state_);
    const Instant::time_point asked = Instant::now();
    state_.batch = batches.next().value_or(Batch());
    now_.data_seconds += std::chrono::duration<double>(Instant::now() - asked).count();
    const int64_t samples = rules.count_samples(state_.batch);
    const int64_t tokens = rules.count_tokens(state_.batch);
    send(Event::after_dataloader, state_);
    send(Event::batch_start, state_);
    detail::train_batch(state_);

    ++now_.batch;
    ++now_.batch_in_epoch;
    now_.sample += samples;
    now_.token += tokens;
    now_.trained_sample += rules.count_samples(state_.batch);
    now_.trained_token += rules.count_tokens(state_.batch);
    now_.train_seconds += lap();
    send(Event::batch_end, state_);
    detail::flush_log(state_);
    if (state_.clock().has_passed(state_.eval_interval, before)) evaluate();
    send(Event::batch_checkpoint, state_);
  }

  void end_epoch() {
    const Timestamp before = now_;
    scope().random = {.seed = state_.seed, .step = now_.batch, .site = mix_key(0, "epoch end")};
    ++now_.epoch;
    now_.batch_in_epoch = 0;
    send(Event::epoch_end, state_);
    if (state_.clock().has_passed(state_.eval_interval, before)) evaluate();
    detail::flush_log(state_);
    send(Event::epoch_checkpoint, state_);
    if (!is_between_iterations()) return;
    send(Event::iteration_end, state_);
    send(Event::iteration_checkpoint, state_);
  }

  // The same weights are never scored twice.
  void evaluate() {
    if (state_.eval.empty() || state_.evaluated_batch == now_.batch) return;
    now_.train_seconds += lap();
    detail::evaluate(state_, Evaluators(state_.eval));
    state_.evaluated_batch = now_.batch;
    lap();
    detail::flush_log(state_);
  }

  // Moves the wall clock on, and returns by how many seconds.
  double lap() {
    const Instant::time_point previous = std::exchange(last_lap_, Instant::now());
    const double seconds = std::chrono::duration<double>(last_lap_ - previous).count();
    now_.wall_seconds += seconds;
    return seconds;
  }

  State& state_;
  Timestamp& now_;
  Instant::time_point last_lap_ = Instant::now();
};

void check_evaluators(const Evaluators& evaluators) {
  std::set<std::string> names{"train"};
  for (const Evaluator& evaluator : evaluators) {
    if (!names.insert(evaluator.name).second)
      fail<ValueError>("the evaluator's name '{}' is taken. Give each its own, other than 'train'.",
                       evaluator.name);
    if (evaluator.loader.size() == 0)
      fail<ValueError>("the evaluator '{}' has no data. Give it a loader.", evaluator.name);
  }
}

void check_and_complete(State& state) {
  Model& model = state.model;
  if (!model.module.defined() || !model.loss)
    fail<ValueError>(
        "the Trainer's model needs a module and a loss. Wrap a module in classifier() or "
        "regressor().");
  if (state.microbatch_size < kAutoMicrobatch)
    fail<ValueError>("microbatch_size must be a count or kAutoMicrobatch; got {}.",
                     state.microbatch_size);
  if (!(state.scale_schedule_ratio > 0 && std::isfinite(state.scale_schedule_ratio)))
    fail<ValueError>("scale_schedule_ratio must be positive; got {}.", state.scale_schedule_ratio);
  if (state.autoresume && state.save_folder.empty())
    fail<ValueError>("autoresume needs a save_folder to look in.");
  if (state.autoresume && state.save_weights_only)
    fail<ValueError>("autoresume needs whole checkpoints. Switch off save_weights_only.");
  check_evaluators(state.eval);

  if (!state.device) {
    const std::vector<Parameter> parameters = model.module.parameters();
    state.device = parameters.empty() ? Device::cpu() : parameters[0].device();
  }
  model.module.to(*state.device);
  state.max_duration = state.max_duration.scaled(state.scale_schedule_ratio);
  if (!model.forward)
    model.forward = [](const nn::Module& module, const Batch& batch) {
      return module(batch.tensors());
    };
  if (!model.loss_count) model.loss_count = state.batch_rules.count_samples;
  if (!state.optimizer.defined() && state.train.size() > 0)
    state.optimizer = optim::DecoupledSGDW(model.module.parameters(), {.lr = 0.1});
}

}  // namespace

int64_t State::batches_per_epoch() const {
  return detail::limited(train.size(), train_subset_num_batches);
}

Trainer::Trainer(TrainerOptions options)
    : state_(std::move(options)),
      scope_{.backend = scope().backend,
             .isa = scope().isa,
             .threads = scope().threads,
             .tf32 = scope().tf32,
             .deterministic = scope().deterministic,
             .allocator = scope().allocator,
             .random = {.seed = state_.seed},
             .log = scope().log} {
  check_and_complete(state_);
  const Override settings(scope(), scope_);
  if (!state_.save_folder.empty()) state_.loggers.push_back(detail::run_folder_logger(state_));
  send(Event::init, state_);
  send(Event::before_load, state_);
  load();
  send(Event::after_load, state_);
}

void Trainer::load() {
  const std::vector<std::string> own =
      state_.autoresume ? detail::list_checkpoints(state_.save_folder) : std::vector<std::string>();
  has_just_resumed_ = !own.empty();
  if (has_just_resumed_) {
    detail::load_checkpoint(state_, own.back(), detail::Restore::run_and_logs);
  } else if (!state_.load_path.empty()) {
    detail::load_checkpoint(
        state_, state_.load_path,
        state_.load_weights_only ? detail::Restore::weights : detail::Restore::run);
  }
  scope().random.seed = scope_.random.seed = state_.seed;
}

void Trainer::fit() {
  if (state_.train.size() == 0)
    fail<ValueError>("fit: the Trainer has no training data. Set its `train` loader.");
  // A run that was killed near its end, or after it, only has its ending left to do.
  if (!std::exchange(has_just_resumed_, false) && !state_.pause_requested) {
    if (state_.clock().has_reached(state_.max_duration)) {
      fail<ValueError>(
          "max_duration ({}) leaves nothing to train after {} batches. Raise it, or give fit a "
          "further duration.",
          state_.max_duration, state_.timestamp.batch);
    }
    state_.stop_requested = false;
  }
  state_.pause_requested = false;
  const Override settings(scope(), scope_);
  Fit(state_).run();
}

void Trainer::fit(Time duration) {
  const Clock clock = state_.clock();
  const bool in_whole_epochs = duration.unit == TimeUnit::epoch && clock.now.batch_in_epoch == 0;
  const Time more = in_whole_epochs ? duration : clock.resolve(duration);
  state_.max_duration = {clock.elapsed(more.unit) + more.value, more.unit};
  state_.stop_requested = false;
  fit();
}

Scalars Trainer::eval(const Evaluators& evaluators) {
  if (evaluators.empty())
    fail<ValueError>(
        "eval: there is no data to score. Set the Trainer's `eval` loader, or pass one.");
  check_evaluators(evaluators);
  const Override settings(scope(), scope_);
  send(Event::eval_standalone_start, state_);
  detail::evaluate(state_, Evaluators(evaluators));
  send(Event::eval_standalone_end, state_);
  detail::flush_log(state_);
  return state_.eval_metrics;
}

Tensor Trainer::predict(const data::Loader& loader) {
  if (loader.size() == 0) fail<ValueError>("predict: the loader has no data.");
  const Override settings(scope(), scope_);
  return detail::predict(state_, loader);
}

void Trainer::save_checkpoint(const std::string& path) const {
  detail::save_checkpoint(state_, path, false);
}

}  // namespace stretto
