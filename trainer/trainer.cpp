#include "stretto/trainer/trainer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/format.h"
#include "stretto/optim/optimizers.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/checkpoint.h"
#include "trainer/parallel/team.h"
#include "trainer/records.h"
#include "trainer/run_folder.h"
#include "trainer/steps.h"

namespace stretto {
namespace {

using detail::send;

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

void check_and_add_goal(State& state) {
  const Goal& goal = state.time_to_accuracy;
  if (state.eval_mode == EvalMode::snapshots && (state.save_folder.empty() || goal.stop))
    fail<ValueError>("snapshots need a save_folder, and are scored too late to stop a run.");
  if (!goal.thresholds.empty() || !goal.times.empty()) detail::check_is_logged(goal.metric, state);
  if (!goal.stop) return;
  if (goal.thresholds.empty()) fail<ValueError>("time_to_accuracy needs a threshold to stop at.");
  const bool is_cost = detail::lower_is_better(goal);
  const auto [least, most] = std::minmax_element(goal.thresholds.begin(), goal.thresholds.end());
  // The stopper wants a value strictly past its threshold.
  const double nearly =
      is_cost ? std::nextafter(*least, INFINITY) : std::nextafter(*most, -INFINITY);
  state.callbacks.emplace_back(callbacks::ThresholdStopper({goal.metric, nearly, true, is_cost}));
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
  check_and_add_goal(state);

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
  state_.team = std::make_shared<detail::Team>(state_);
  if (state_.parallel.world.rank() > 0) state_.loggers.clear();
  if (!state_.save_folder.empty()) state_.loggers.push_back(detail::run_folder_logger(state_));
  send(Event::init, state_);
  send(Event::before_load, state_);
  load();
  send(Event::after_load, state_);
  state_.team->start(state_);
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
  detail::fit(state_);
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
