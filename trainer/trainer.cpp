#include "stretto/trainer/trainer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "stretto/optim/optimizers.h"
#include "stretto/trainer/callbacks.h"
#include "tensor/precision.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/records.h"
#include "trainer/checkpoint/run_folder.h"
#include "trainer/loop/loop.h"
#include "trainer/loop/phases.h"
#include "trainer/loop/steps.h"
#include "trainer/parallel/team.h"

namespace stretto {
namespace {

using detail::dispatch;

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

void check_saving(const State& state) {
  if (state.autoresume && state.save_folder.empty() && !state.checkpointer)
    fail<ValueError>("autoresume needs a save_folder to look in, or a checkpointer.");
  if (state.autoresume && state.save_weights_only)
    fail<ValueError>("autoresume needs whole checkpoints. Switch off save_weights_only.");
  if (!state.load_path.empty() && !state.load_bytes.empty())
    fail<ValueError>("give load_path or load_bytes, and not both.");
  const std::pair<const char*, bool> folder_settings[] = {
      {"save_folder", !state.save_folder.empty()},
      {"save_num_checkpoints_to_keep", state.save_num_checkpoints_to_keep != -1},
      {"save_overwrite", state.save_overwrite},
      {"save_files", !state.save_files.empty()}};
  for (const auto& [name, is_set] : folder_settings) {
    if (is_set && state.checkpointer)
      fail<ValueError>(
          "{} is a setting of the run folder, which `checkpointer` replaces. Leave one of them "
          "out.",
          name);
  }
  const auto is_checkpointer = [](const auto& listener) {
    return dynamic_cast<const Checkpointer*>(&*listener) != nullptr;
  };
  if (std::any_of(state.loggers.begin(), state.loggers.end(), is_checkpointer) ||
      std::any_of(state.callbacks.begin(), state.callbacks.end(), is_checkpointer))
    fail<ValueError>(
        "a Checkpointer among the loggers or callbacks would never save. Give it as "
        "`checkpointer`.");
}

void check_and_complete(State& state) {
  Model& model = state.model;
  detail::check_phases(state);
  if (state.microbatch_size < kAutoMicrobatch)
    fail<ValueError>("microbatch_size must be a count or kAutoMicrobatch; got {}.",
                     state.microbatch_size);
  if (!(state.scale_schedule_ratio > 0 && std::isfinite(state.scale_schedule_ratio)))
    fail<ValueError>("scale_schedule_ratio must be positive; got {}.", state.scale_schedule_ratio);
  check_saving(state);
  check_evaluators(state.eval);
  check_and_add_goal(state);

  if (!state.device) {
    const std::vector<Parameter> parameters = model.module.parameters();
    state.device = parameters.empty() ? Device::cpu() : parameters[0].device();
  }
  if (state.cuda_graph &&
      (state.parallel.world.size() > 1 || state.device->kind != Device::Kind::cuda))
    fail<ValueError>(
        "cuda_graph is for one process on a GPU. Set device to cuda, or leave cuda_graph out.");
  model.module.to(*state.device);
  state.max_duration = state.max_duration.scaled(state.scale_schedule_ratio);
  if (!model.forward)
    model.forward = [](const nn::Module& module, const Batch& batch) {
      return module(batch.tensors());
    };
  if (model.loss && !model.loss_count) model.loss_count = state.batch_rules.count_samples;
  if (!state.optimizer.defined() && state.phases.empty() && state.train.size() > 0)
    state.optimizer = optim::DecoupledSGDW(model.module.parameters(), {.lr = 0.1});
}

}  // namespace

int64_t State::batches_per_epoch() const {
  constexpr int64_t kEndless = int64_t{1} << 40;
  return detail::limited(train.size() > 0 ? train.size() : kEndless, train_subset_num_batches);
}

class Trainer::Run {
 public:
  explicit Run(TrainerOptions options) : state(std::move(options)) {
    check_and_complete(state);
    const Override own(scope(), settings);
    state.chooses_precision = state.precision == Precision::automatic;
    if (state.chooses_precision) state.precision = detail::resolved(state.precision, *state.device);
    state.team = std::make_shared<detail::Team>(state);
    if (state.parallel.world.rank() > 0) state.loggers.clear();
    if (!state.save_folder.empty()) state.team->run_folder = detail::claim_run_folder(state);
    dispatch_setup(Event::init);
    dispatch_setup(Event::before_load);
    load();
    detail::note_if_no_faster(state.precision, *state.device);
    state.precision = detail::resolved(state.precision, *state.device);
    dispatch_setup(Event::after_load);
    state.team->start(state);
  }

  void fit() {
    require_data("fit");
    const Override own(scope(), settings);
    if (stepping_) {
      while (step(nullptr)) {
      }
      return;
    }
    prepare();
    detail::fit(state, cancelled);
  }

  // After an error the loop is built again, and goes on as a resumed run would.
  bool step(const Batch* given) {
    if (state.parallel.world.size() > 1)
      fail<ValueError>("step: several processes must train with fit.");
    if (given == nullptr) require_data("step");
    const Override own(scope(), settings);
    std::unique_ptr<detail::Loop> loop = std::move(stepping_);
    if (!loop) {
      prepare();
      detail::start_fit(state);
      loop = std::make_unique<detail::Loop>(state, cancelled);
    }
    was_interrupted_ = true;
    if (loop->step(given)) stepping_ = std::move(loop);
    was_interrupted_ = false;
    return stepping_ != nullptr;
  }

  State state;
  Scope settings{.backend = scope().backend,
                 .isa = scope().isa,
                 .threads = scope().threads,
                 .tf32 = scope().tf32,
                 .deterministic = scope().deterministic,
                 .allocator = scope().allocator,
                 .random = {.seed = state.seed},
                 .log = scope().log,
                 .dot_instructions = scope().dot_instructions};
  std::atomic<bool> cancelled = false;

 private:
  // Surgery updates only `state.optimizer`, so the phases' own optimizers follow it here.
  void dispatch_setup(Event event) {
    const std::vector<Parameter> before = state.model.module.parameters();
    dispatch(event, state);
    for (const Phase& phase : state.phases) {
      if (phase.optimizer.defined())
        phase.optimizer.follow(before, state.model.module.parameters());
    }
  }

  void load() {
    using detail::Restore;
    const Restore restore = state.load_weights_only ? Restore::weights : Restore::run;
    const std::string bytes = std::exchange(state.load_bytes, {});
    Checkpointer* const checkpointer = detail::checkpointer_of(state);
    was_interrupted_ = state.autoresume && checkpointer != nullptr && checkpointer->resume(state);
    if (!was_interrupted_) {
      if (!bytes.empty()) detail::decode_checkpoint(state, bytes, "load_bytes", restore);
      else if (!state.load_path.empty()) detail::load_checkpoint(state, state.load_path, restore);
    }
    scope().random.seed = settings.random.seed = state.seed;
  }

  void require_data(const char* call) const {
    if (state.train.size() == 0)
      fail<ValueError>(
          "{}: the Trainer has no training data. Set its `train` loader, or pass each batch to "
          "step.",
          call);
  }

  void prepare() {
    detail::check_optimizers(state);
    // A run that was killed near its end, or after it, only has its ending left to do.
    if (!std::exchange(was_interrupted_, false) && !state.pause_requested) {
      if (state.clock().has_reached(state.max_duration)) {
        fail<ValueError>(
            "max_duration ({}) leaves nothing to train after {} batches. Raise it, or give fit a "
            "further duration.",
            state.max_duration, state.timestamp.batch);
      }
      state.stop_requested = false;
    }
    state.pause_requested = false;
  }

  bool was_interrupted_ = false;  // resumed from its own checkpoint, or its last step threw
  std::unique_ptr<detail::Loop> stepping_;  // between calls of `step`
};

Trainer::Trainer(TrainerOptions options) : run_(std::make_shared<Run>(std::move(options))) {}

State& Trainer::state() { return run_->state; }
const State& Trainer::state() const { return run_->state; }

void Trainer::fit() { run_->fit(); }

void Trainer::fit(Time duration) {
  const Clock clock = state().clock();
  const bool in_whole_epochs = duration.unit == TimeUnit::epoch && clock.now.batch_in_epoch == 0;
  const Time more = in_whole_epochs ? duration : clock.resolve(duration);
  state().max_duration = {clock.elapsed(more.unit) + more.value, more.unit};
  state().stop_requested = false;
  fit();
}

bool Trainer::step() { return run_->step(nullptr); }
bool Trainer::step(const Batch& batch) { return run_->step(&batch); }
void Trainer::cancel() const noexcept { run_->cancelled = true; }

Scalars Trainer::eval(const Evaluators& evaluators) {
  if (evaluators.empty())
    fail<ValueError>(
        "eval: there is no data to score. Set the Trainer's `eval` loader, or pass one.");
  check_evaluators(evaluators);
  const Override settings(scope(), run_->settings);
  dispatch(Event::eval_standalone_start, state());
  detail::evaluate(state(), Evaluators(evaluators));
  dispatch(Event::eval_standalone_end, state());
  detail::flush_log(state());
  return state().eval_metrics;
}

Tensor Trainer::predict(const data::Loader& loader) {
  if (loader.size() == 0) fail<ValueError>("predict: the loader has no data.");
  const Override settings(scope(), run_->settings);
  return detail::predict(state(), loader);
}

void Trainer::save_checkpoint(const std::string& path) const {
  detail::save_checkpoint(state(), path, false);
}

std::string Trainer::checkpoint_bytes() const { return detail::encode_checkpoint(state(), false); }

}  // namespace stretto
