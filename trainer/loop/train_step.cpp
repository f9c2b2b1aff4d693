// One training batch. Each of its phases changes nothing until all its gradients are in, so it can
// be retried in smaller microbatches, or skipped when an fp16 gradient overflows.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "autograd/deferred.h"
#include "autograd/shared_statistics.h"
#include "kernels/cuda/cuda.h"
#include "trainer/loop/microbatches.h"
#include "trainer/loop/sanity.h"
#include "trainer/loop/scores.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

constexpr int64_t kCleanStepsToGrow = 2000;

// These two may pass through an optimizer, which must put back what it has moved.
struct Overflowed : std::exception {};
struct BackedOff : std::exception {};

bool scales_loss(const State& state) { return state.precision == Precision::amp_fp16; }

void update_loss_scale(State& state, bool overflowed) {
  LossScale& scale = state.loss_scale;
  state.log("loss_scale", scale.factor);
  if (overflowed) scale = {scale.factor / 2, 0};
  else if (++scale.clean_steps == kCleanStepsToGrow) scale = {scale.factor * 2, 0};
}

// One phase's forward passes, backward passes and update, on this rank's samples of the batch.
class PhaseStep {
 public:
  // The peers exchange their counts first, since each loss is divided by the whole batch's.
  PhaseStep(State& state, const PhaseView& phase, int64_t samples, bool is_dummy)
      : state_(state), phase_(phase), samples_(samples) {
    const int rank = state.peers.rank();
    const int ranks = state.peers.size();
    std::vector<double> counts(ranks + phase.terms().size());  // of samples, and then of each term
    counts[rank] = static_cast<double>(samples);
    for (std::size_t i = 0; !is_dummy && i < phase.terms().size(); ++i)
      counts[ranks + i] = static_cast<double>(phase.loss_count(i));
    counts = summed(state.peers, std::move(counts));
    if (ranks > 1)
      scope().random.first_sample =
          static_cast<int64_t>(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
    most_samples_ = static_cast<int64_t>(*std::max_element(counts.begin(), counts.begin() + ranks));
    counts.erase(counts.begin(), counts.begin() + ranks);
    loss_counts_ = std::move(counts);
  }

  // Adds to the earlier phases' scores, as `state.train_metrics`. Returns whether it overflowed.
  bool run(const Scalars& earlier) {
    for (;;) {
      try {
        return attempt(earlier);
      } catch (const BackedOff&) {
        state_.log("microbatch_size", static_cast<double>(state_.auto_train_microbatch));
      }
    }
  }

 private:
  TrainingStrategy& strategy() const { return *state_.team->strategy; }

  bool has_finite_loss() const { return std::isfinite(state_.train_metrics.at("train/loss")); }

  void launch_together(const std::function<void()>& step) const {
    if (!state_.cuda_graph) return step();
    if (!kernels::cuda::run_as_graph(state_.device->index, state_.team->graphs[state_.phase], step))
      notify(
          "This run's steps differ too often in their kernels for cuda_graph to pay, so from here "
          "on they are launched one by one.");
  }

  bool attempt(const Scalars& earlier) {
    DeferredUpdates statistics;
    Scores scores(state_, phase_, phase_.logs_terms() ? loss_counts_.size() + 1 : 1);
    const auto read_scores = [&] {
      const std::vector<Tensor>& totals = scores.totals();
      std::vector<double> terms;
      for (std::size_t i = 0; i + 1 < totals.size(); ++i) terms.push_back(totals[i].item());
      state_.train_metrics = scores.named("train", totals.back().item(), terms, earlier);
    };
    // Nothing may fail after the update, so scores are read before it, unless that waits for a GPU.
    const bool waits = state_.device->kind == Device::Kind::cuda;
    const auto step = [&] {
      accumulate_gradients(&scores);
      finish_gradients(scores);
      if (!waits) read_scores();
      if (!waits && !has_finite_loss()) require_finite_gradients(state_);
      state_.optimizer.step([this, &scores] {
        const DeferredUpdates dropped;
        const Override first_outputs(state_.outputs, {});
        const Override first_named_outputs(state_.named_outputs, {});
        accumulate_gradients(nullptr);
        finish_gradients(scores);
      });
      statistics.apply();
    };
    bool overflowed = false;
    try {
      launch_together(step);
    } catch (const Overflowed&) {
      overflowed = true;
    }
    if (waits || overflowed) read_scores();
    if (waits && !overflowed && !has_finite_loss()) require_finite_weights(state_);
    return overflowed;
  }

  // `scores` is null when SAM asks for the same batch's gradient a second time.
  void accumulate_gradients(Scores* scores) {
    const MicrobatchSize microbatch(state_, state_.auto_train_microbatch);
    const int64_t size = microbatch.of(most_samples_);
    state_.model.module.zero_grad();
    state_.optimizer.zero_grad();
    strategy().prepare_gradients(state_);
    bool ran_out = false;
    try {
      run_microbatches(size, scores);
    } catch (const OutOfMemoryError& error) {
      state_.outputs = state_.loss = Tensor();
      state_.named_outputs.clear();
      if (state_.microbatch_size != kAutoMicrobatch || state_.recompute_activations)
        microbatch.back_off(size, error);
      ran_out = true;
    }
    if (state_.microbatch_size == kAutoMicrobatch && state_.peers.any(ran_out)) {
      state_.auto_train_microbatch = std::max<int64_t>(size / 2, 1);
      if (size <= 1) state_.recompute_activations = true;
      throw BackedOff();
    }
    strategy().reduce_gradients(state_);
    if (scores != nullptr) scores->merge_peers();
  }

  // Synchronised batch norm needs as many passes on every rank, so one that has run out of samples
  // makes dummy passes with a weight of zero.
  void run_microbatches(int64_t size, Scores* scores) {
    const Override recomputing(scope().recompute_activations, state_.recompute_activations);
    const bool syncs_norms = state_.parallel.sync_batch_norm && state_.peers.size() > 1;
    const int64_t end = syncs_norms ? most_samples_ : samples_;
    for (int64_t first = 0; first < end; first += size) {
      const bool is_dummy = first >= samples_;
      const Microbatch microbatch(state_, is_dummy ? 0 : first,
                                  is_dummy ? 1 : std::min(size, samples_ - first), samples_);
      const SharedStatistics statistics{[&](const Tensor& sums) { state_.peers.all_reduce(sums); },
                                        is_dummy ? 0.0 : 1.0};
      const Override syncing(scope().shared_statistics, syncs_norms ? &statistics : nullptr);
      const std::vector<Tensor> losses = train_microbatch(is_dummy, first + size >= end);
      if (scores != nullptr && !is_dummy) scores->add(losses);
    }
  }

  // Returns what this microbatch adds to the mean of each logged term, and last to the phase's
  // loss.
  std::vector<Tensor> train_microbatch(bool is_dummy, bool is_last) {
    dispatch(Event::before_forward, state_);
    phase_.forward(state_, state_.model.forward);
    dispatch(Event::after_forward, state_);
    state_.loss_targets = targets_of(state_.batch);
    dispatch(Event::before_loss, state_);
    std::vector<Tensor> losses = phase_.loss_sums();
    for (std::size_t i = 0; i < losses.size(); ++i) {
      losses[i] = losses[i] / std::max<int64_t>(static_cast<int64_t>(loss_counts_.at(i)), 1);
      const double weight = phase_.terms()[i].weight;
      const Tensor weighted = weight == 1 ? losses[i] : losses[i] * weight;
      state_.loss = i == 0 ? weighted : state_.loss + weighted;
    }
    dispatch(Event::after_loss, state_);
    dispatch(Event::before_backward, state_);
    if (!state_.team->checked_phases.contains(state_.phase)) {
      check_what_trains(state_);
      state_.team->checked_phases.insert(state_.phase);
    }
    const Tensor loss = scales_loss(state_) ? state_.loss * state_.loss_scale.factor : state_.loss;
    strategy().backward(state_, is_dummy ? loss * 0 : loss, is_last);
    dispatch(Event::after_backward, state_);
    // Detaching what the State keeps frees the tape.
    if (state_.outputs.defined()) state_.outputs = state_.outputs.detach();
    for (auto& [name, output] : state_.named_outputs) output = output.detach();
    state_.loss = state_.loss.detach();
    if (!phase_.logs_terms()) losses.clear();
    losses.push_back(state_.loss);
    return losses;
  }

  void finish_gradients(const Scores& scores) {
    state_.loss = scores.totals().back();
    if (scales_loss(state_)) {
      for (const optim::ParameterState* part : state_.optimizer.active_states())
        part->parameter.grad_values().div_(state_.loss_scale.factor);
      // A strategy may leave the peers with different gradients, but they keep one loss scale.
      if (state_.peers.any(!std::isfinite(optim::gradient_norm(state_.optimizer).item())))
        throw Overflowed();
    }
    dispatch(Event::after_train_batch, state_);
  }

  State& state_;
  PhaseView phase_;
  int64_t samples_;
  int64_t most_samples_ = 0;         // of any peer
  std::vector<double> loss_counts_;  // of each term, over all peers
};

}  // namespace

void set_learning_rate(const State& state) {
  Clock clock = state.clock();
  clock.schedule_ratio = state.scale_schedule_ratio;
  const double factor = state.scheduler ? state.scheduler(clock) : 1;
  for (const auto& [phase, optimizer] : state.optimizers()) optimizer.set_lr_factor(factor);
}

void log_step(State& state) {
  state.pending_log.insert(state.train_metrics.begin(), state.train_metrics.end());
  for (const auto& [phase, optimizer] : state.optimizers())
    state.log(key_for_phase("lr", phase), optimizer.groups().front().lr);
}

BatchCounts load_and_train(State& state, const std::function<Batch()>& load, bool is_dummy) {
  const BatchRules& rules = state.batch_rules;
  dispatch(Event::before_dataloader, state);
  const auto asked = std::chrono::steady_clock::now();
  state.batch = {};  // the last one need not be held beside the next
  state.batch = load();
  state.timestamp.data_seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - asked).count();
  BatchCounts counts{rules.count_samples(state.batch), rules.count_tokens(state.batch)};
  dispatch(Event::after_dataloader, state);
  dispatch(Event::batch_start, state);
  set_learning_rate(state);
  dispatch(Event::before_train_batch, state);

  counts.trained_samples = rules.count_samples(state.batch);
  counts.trained_tokens = rules.count_tokens(state.batch);
  if (is_dummy) counts = {};
  bool overflowed = false;
  for (std::size_t i = 0; i < phase_count(state); ++i) {
    const PhaseView phase(state, i);
    const PhaseScope running(state, phase);
    const OptimizerScope training(state, phase);
    overflowed |= PhaseStep(state, phase, counts.trained_samples, is_dummy)
                      .run(i == 0 ? Scalars() : state.train_metrics);
  }
  if (scales_loss(state)) update_loss_scale(state, overflowed);
  log_step(state);
  return counts;
}

}  // namespace stretto::detail
