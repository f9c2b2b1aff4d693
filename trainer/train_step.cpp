// One training batch. It succeeds whole or changes nothing, so it can be tried again in smaller
// parts, or skipped when an fp16 gradient overflows.
#include <algorithm>
#include <cmath>

#include "autograd/deferred.h"
#include "trainer/microbatches.h"

namespace stretto::detail {
namespace {

constexpr int64_t kCleanStepsToGrow = 2000;

// These two may pass through an optimizer, which must put back what it has moved.
struct Overflowed : std::exception {};
struct BackedOff : std::exception {};

bool scales_loss(const State& state) { return state.precision == Precision::amp_fp16; }

void train_microbatch(State& state, int64_t loss_count) {
  send(Event::before_forward, state);
  state.outputs = run_forward(state, state.model.forward);
  send(Event::after_forward, state);
  state.loss_targets = targets_of(state.batch);
  send(Event::before_loss, state);
  state.loss = summed_loss(state) / loss_count;
  send(Event::after_loss, state);
  send(Event::before_backward, state);
  (scales_loss(state) ? state.loss * state.loss_scale.factor : state.loss).backward();
  send(Event::after_backward, state);
  state.outputs = state.outputs.detach();  // lets go of the tape
  state.loss = state.loss.detach();
}

// `scores` is null when SAM asks for the same batch's gradient a second time.
void accumulate_gradients(State& state, Scores* scores) {
  const MicrobatchSize microbatch(state, state.auto_train_microbatch);
  const int64_t samples = state.batch_rules.count_samples(state.batch);
  const int64_t size = microbatch.of(samples);
  const int64_t loss_count = std::max<int64_t>(state.model.loss_count(state.batch), 1);
  state.model.module.zero_grad();
  state.optimizer.zero_grad();
  try {
    for (int64_t first = 0; first < samples; first += size) {
      const Microbatch part(state, first, std::min(size, samples - first), samples);
      train_microbatch(state, loss_count);
      if (scores != nullptr) scores->add(state.loss, state);
    }
  } catch (const OutOfMemoryError& error) {
    state.outputs = state.loss = Tensor();
    microbatch.back_off(size, error);
    throw BackedOff();
  }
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
bool try_step(State& state) {
  DeferredUpdates statistics;
  Scores scores(state.model);
  bool overflowed = false;
  try {
    accumulate_gradients(state, &scores);
    finish_gradients(state, scores);
    state.optimizer.step([&] {
      const DeferredUpdates dropped;
      const Override first_outputs(state.outputs, {});
      accumulate_gradients(state, nullptr);
      finish_gradients(state, scores);
    });
    statistics.apply();
  } catch (const BackedOff&) {
    return false;
  } catch (const Overflowed&) {
    overflowed = true;
  }
  if (scales_loss(state)) update_loss_scale(state, overflowed);
  state.train_metrics = scores.named("train");
  return true;
}

}  // namespace

void train_batch(State& state) {
  Clock clock = state.clock();
  clock.schedule_ratio = state.scale_schedule_ratio;
  state.optimizer.set_lr_factor(state.scheduler ? state.scheduler(clock) : 1);
  send(Event::before_train_batch, state);
  while (!try_step(state))
    state.log("microbatch_size", static_cast<double>(state.auto_train_microbatch));
  state.pending_log.insert(state.train_metrics.begin(), state.train_metrics.end());
  state.log("lr", state.optimizer.groups().front().lr);
}

}  // namespace stretto::detail
