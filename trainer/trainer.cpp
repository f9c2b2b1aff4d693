#include "stretto/trainer/trainer.h"

#include <chrono>
#include <set>

#include "kernels/format.h"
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

void check_and_complete(State& state) {
  Model& model = state.model;
  if (!model.module.defined() || !model.loss)
    fail<ValueError>(
        "the Trainer's model needs a module and a loss. Wrap a module in classifier() or "
        "regressor().");
  if (state.microbatch_size < 0)
    fail<ValueError>("microbatch_size must not be negative; got {}.", state.microbatch_size);
  check_evaluators(state.eval);
  if (!model.forward)
    model.forward = [](const nn::Module& module, const Batch& batch) {
      return module(batch["inputs"]);
    };
  if (!model.loss_count) model.loss_count = [](const Batch& batch) { return batch.size(); };
}

// One call of `fit`.
class Fit {
 public:
  explicit Fit(State& state) : state_(state), now_(state.timestamp) {}

  void run() {
    state_.stop_requested = false;
    state_.model.module.train();
    send(Event::fit_start, state_);
    while (!is_over()) run_epoch();
    send(Event::fit_end, state_);
    if (state_.eval_interval.value > 0) evaluate();
    detail::flush_log(state_);
    for (const Handle<Logger>& logger : state_.loggers) logger->finish(state_);
  }

 private:
  using Instant = std::chrono::steady_clock;

  bool is_over() const {
    return state_.stop_requested || state_.clock().has_reached(state_.max_duration);
  }

  void run_epoch() {
    if (now_.batch_in_epoch == 0) send(Event::epoch_start, state_);
    data::Epoch batches = state_.train.epoch(now_.epoch, now_.batch_in_epoch);
    while (now_.batch_in_epoch < state_.batches_per_epoch()) {
      if (is_over()) return;
      run_batch(batches);
    }
    const Timestamp before = now_;
    ++now_.epoch;
    now_.batch_in_epoch = 0;
    send(Event::epoch_end, state_);
    if (state_.clock().has_passed(state_.eval_interval, before)) evaluate();
    send(Event::epoch_checkpoint, state_);
  }

  void run_batch(data::Epoch& batches) {
    const Timestamp before = now_;
    scope().random = {.seed = state_.seed, .step = now_.batch};
    send(Event::before_dataloader, state_);
    state_.batch = batches.next().value_or(Batch());
    const int64_t samples = state_.batch.size();
    const int64_t tokens = count_tokens();
    send(Event::after_dataloader, state_);
    send(Event::batch_start, state_);
    detail::train_batch(state_);

    ++now_.batch;
    ++now_.batch_in_epoch;
    now_.sample += samples;
    now_.token += tokens;
    now_.train_seconds += lap();
    send(Event::batch_end, state_);
    detail::flush_log(state_);
    if (state_.clock().has_passed(state_.eval_interval, before)) evaluate();
    send(Event::batch_checkpoint, state_);
  }

  int64_t count_tokens() const {
    if (state_.batch.contains("lengths")) return state_.batch["lengths"].sum().item<int64_t>();
    if (state_.max_duration.unit == TimeUnit::token)
      fail<ValueError>(
          "max_duration is in tokens, but the batches have no 'lengths' to count. Use ep, ba or "
          "sp.");
    return 0;
  }

  // The same weights are never scored twice.
  void evaluate() {
    if (state_.eval.empty() || std::exchange(evaluated_batch_, now_.batch) == now_.batch) return;
    now_.train_seconds += lap();
    detail::evaluate(state_, Evaluators(state_.eval));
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
  int64_t evaluated_batch_ = -1;
};

}  // namespace

int64_t State::batches_per_epoch() const {
  return detail::limited(train.size(), train_subset_num_batches);
}

Trainer::Trainer(TrainerOptions options) : state_(std::move(options)), scope_(scope()) {
  check_and_complete(state_);
  scope_.grad_enabled = true;
  scope_.random = {.seed = state_.seed};
  scope_.save_hook = nullptr;
  scope_.deferred_updates = nullptr;
  const Override settings(scope(), scope_);
  send(Event::init, state_);
}

void Trainer::fit() {
  if (state_.train.size() == 0)
    fail<ValueError>("fit: the Trainer has no training data. Set its `train` loader.");
  if (state_.clock().has_reached(state_.max_duration)) {
    fail<ValueError>(
        "fit: max_duration ({}) leaves nothing to train. Raise it, or call fit with a further "
        "duration.",
        state_.max_duration);
  }
  if (!state_.optimizer.defined())
    state_.optimizer = optim::DecoupledSGDW(state_.model.module.parameters(), {.lr = 0.1});
  const Override settings(scope(), scope_);
  Fit(state_).run();
}

void Trainer::fit(Time duration) {
  const Clock clock = state_.clock();
  const bool in_whole_epochs = duration.unit == TimeUnit::epoch && clock.now.batch_in_epoch == 0;
  const Time more = in_whole_epochs ? duration : clock.resolve(duration);
  state_.max_duration = {clock.elapsed(more.unit) + more.value, more.unit};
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

}  // namespace stretto
