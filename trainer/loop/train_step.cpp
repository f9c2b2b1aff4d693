// One training batch. It succeeds whole or changes nothing, so it can be tried again in smaller
// parts, or skipped when an fp16 gradient overflows.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "autograd/deferred.h"
#include "autograd/shared_statistics.h"
#include "trainer/loop/microbatches.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

constexpr int64_t kCleanStepsToGrow = 2000;

// These two may pass through an optimizer, which must put back what it has moved.
struct Overflowed : std::exception {};
struct BackedOff : std::exception {};

bool scales_loss(const State& state) { return state.precision == Precision::amp_fp16; }

// This rank's part of the batch, as the algorithms have left it, and what it must know of the rest.
struct Part {
  int64_t samples;
  int64_t first_sample;
  int64_t most_samples;  // of any rank
  int64_t loss_count;    // of all

  Part(const State& state, bool is_stand_in)
      : samples(is_stand_in ? 0 : state.batch_rules.count_samples(state.batch)) {
    const int rank = state.peers.rank();
    std::vector<double> counts(state.peers.size() + 1);
    counts[rank] = static_cast<double>(samples);
    counts.back() = is_stand_in ? 0 : static_cast<double>(state.model.loss_count(state.batch));
    counts = summed(state.peers, counts);
    first_sample =
        state.peers.size() == 1
            ? scope().random.first_sample
            : static_cast<int64_t>(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
    most_samples = static_cast<int64_t>(*std::max_element(counts.begin(), counts.end() - 1));
    loss_count = std::max<int64_t>(static_cast<int64_t>(counts.back()), 1);
  }
};

// `sum` is given for the last pass, if the gradients can set off during it.
void train_microbatch(State& state, int64_t loss_count, bool counts, GradientSum* sum) {
  send(Event::before_forward, state);
  state.outputs = run_forward(state, state.model.forward);
  send(Event::after_forward, state);
  state.loss_targets = targets_of(state.batch);
  send(Event::before_loss, state);
  state.loss = summed_loss(state) / loss_count;
  send(Event::after_loss, state);
  send(Event::before_backward, state);
  const Tensor loss = scales_loss(state) ? state.loss * state.loss_scale.factor : state.loss;
  if (sum != nullptr) sum->overlap([&] { (counts ? loss : loss * 0).backward(); });
  else (counts ? loss : loss * 0).backward();
  send(Event::after_backward, state);
  state.outputs = state.outputs.detach();  // lets go of the tape
  state.loss = state.loss.detach();
}

// With shared statistics every rank must make as many passes, so some repeat a sample for nothing.
void run_microbatches(State& state, const Part& part, int64_t size, Scores* scores) {
  const Override recomputing(scope().recompute_activations, state.recompute_activations);
  const bool shares = state.parallel.sync_batch_norm && state.peers.size() > 1;
  const int64_t end = shares ? part.most_samples : part.samples;
  for (int64_t first = 0; first < end; first += size) {
    const bool counts = first < part.samples;
    const Microbatch microbatch(state, counts ? first : 0,
                                counts ? std::min(size, part.samples - first) : 1, part.samples);
    const SharedStatistics statistics{[&](const Tensor& sums) { state.peers.all_reduce(sums); },
                                      counts ? 1.0 : 0.0};
    const Override sharing(scope().shared_statistics, shares ? &statistics : nullptr);
    // A pass that may be taken back must have sent nothing.
    const bool overlaps = first + size >= end && state.microbatch_size != kAutoMicrobatch;
    train_microbatch(state, part.loss_count, counts,
                     overlaps ? state.team->gradients.get() : nullptr);
    if (scores != nullptr && counts) scores->add(state.loss, state);
  }
}

// `scores` is null when SAM asks for the same batch's gradient a second time.
void accumulate_gradients(State& state, const Part& part, Scores* scores) {
  const MicrobatchSize microbatch(state, state.auto_train_microbatch);
  const int64_t size = microbatch.of(part.most_samples);
  GradientSum* const sum = state.team->gradients.get();
  state.model.module.zero_grad();
  state.optimizer.zero_grad();
  if (sum != nullptr) sum->begin(state);
  bool ran_out = false;
  try {
    run_microbatches(state, part, size, scores);
  } catch (const OutOfMemoryError& error) {
    state.outputs = state.loss = Tensor();
    if (state.microbatch_size != kAutoMicrobatch || state.recompute_activations)
      microbatch.back_off(size, error);
    ran_out = true;
  }
  if (state.microbatch_size == kAutoMicrobatch && state.peers.any(ran_out)) {
    state.auto_train_microbatch = std::max<int64_t>(size / 2, 1);
    if (size <= 1) state.recompute_activations = true;
    throw BackedOff();
  }
  if (sum != nullptr) sum->finish();
  if (scores != nullptr) scores->merge(state.peers);
}

void finish_gradients(State& state, const Scores& scores) {
  state.loss = scores.loss();
  if (scales_loss(state)) {
    for (const optim::ParameterState* part : state.optimizer.active_states())
      part->parameter.grad_values().div_(state.loss_scale.factor);
    if (!std::isfinite(optim::gradient_norm(state.optimizer).item())) throw Overflowed();
  }
  send(Event::after_train_batch, state);
}

void update_loss_scale(State& state, bool overflowed) {
  LossScale& scale = state.loss_scale;
  state.log("loss_scale", scale.factor);
  if (overflowed) scale = {scale.factor / 2, 0};
  else if (++scale.clean_steps == kCleanStepsToGrow) scale = {scale.factor * 2, 0};
}

// False if it must be tried again.
bool try_step(State& state, const Part& part) {
  DeferredUpdates statistics;
  Scores scores(state.model);
  // Nothing may fail after the update, so scores are read before it, unless that waits for a GPU.
  const bool waits = state.device->kind == Device::Kind::cuda;
  bool overflowed = false;
  try {
    accumulate_gradients(state, part, &scores);
    finish_gradients(state, scores);
    if (!waits) state.train_metrics = scores.named("train");
    state.optimizer.step([&] {
      const DeferredUpdates dropped;
      const Override first_outputs(state.outputs, {});
      accumulate_gradients(state, part, nullptr);
      finish_gradients(state, scores);
    });
    statistics.apply();
  } catch (const BackedOff&) {
    return false;
  } catch (const Overflowed&) {
    overflowed = true;
  }
  if (waits || overflowed) state.train_metrics = scores.named("train");
  if (scales_loss(state)) update_loss_scale(state, overflowed);
  return true;
}

}  // namespace

void set_learning_rate(const State& state) {
  Clock clock = state.clock();
  clock.schedule_ratio = state.scale_schedule_ratio;
  state.optimizer.set_lr_factor(state.scheduler ? state.scheduler(clock) : 1);
}

void log_step(State& state) {
  state.pending_log.insert(state.train_metrics.begin(), state.train_metrics.end());
  state.log("lr", state.optimizer.groups().front().lr);
}

BatchCounts load_and_train(State& state, const std::function<Batch()>& load, bool is_stand_in) {
  const BatchRules& rules = state.batch_rules;
  send(Event::before_dataloader, state);
  const auto asked = std::chrono::steady_clock::now();
  state.batch = {};  // the last one need not be held beside the next
  state.batch = load();
  state.timestamp.data_seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - asked).count();
  const int64_t samples = rules.count_samples(state.batch);
  const int64_t tokens = rules.count_tokens(state.batch);
  send(Event::after_dataloader, state);
  send(Event::batch_start, state);
  set_learning_rate(state);
  send(Event::before_train_batch, state);

  const Part part(state, is_stand_in);
  const int64_t trained_tokens = rules.count_tokens(state.batch);
  scope().random.first_sample = part.first_sample;
  while (!try_step(state, part))
    state.log("microbatch_size", static_cast<double>(state.auto_train_microbatch));
  share_buffers(state);
  log_step(state);
  return is_stand_in ? BatchCounts() : BatchCounts{samples, tokens, part.samples, trained_tokens};
}

}  // namespace stretto::detail
