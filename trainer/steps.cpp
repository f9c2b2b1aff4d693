// One training batch, and one evaluation.
#include "trainer/steps.h"

#include <algorithm>
#include <cmath>

#include "autograd/deferred.h"
#include "kernels/format.h"
#include "stretto/autograd/ops.h"

namespace stretto::detail {
namespace {

// Shows each microbatch in turn as `state.batch`. Each starts from the same random state, and its
// samples keep their places, so the draws don't depend on the split.
template <class Body>
void for_each_microbatch(State& state, Body body) {
  const int64_t samples = state.batch.size();
  const int64_t size = limited(samples, state.microbatch_size);
  for (int64_t first = 0; first < samples; first += size) {
    const Override microbatch(
        state.batch, size == samples ? state.batch : state.batch.slice(first, first + size));
    const Override draws(scope().random, scope().random);
    scope().random.first_sample = first;
    body();
  }
}

Targets targets_of(const Batch& batch) {
  return batch.contains("labels") ? Targets(batch["labels"]) : Targets();
}

Tensor summed_loss(const State& state) {
  const Tensor loss = state.model.loss(state.outputs, state.loss_targets, state.batch);
  if (loss.numel() != 1)
    fail<ShapeError>("the model's loss must be one number, the sum of its terms; got shape {}.",
                     loss.shape());
  return loss.dim() == 0 ? loss : loss.reshape({});
}

// Totals the loss and the model's metrics over some microbatches.
class Scores {
 public:
  explicit Scores(const Model& model) : model_(model) {
    for (const Handle<Metric>& metric : model.metrics) metric->reset();
  }

  void add(const Tensor& loss, const State& state) {
    const auto guard = no_grad();
    loss_ = loss_.defined() ? loss_ + loss : loss.detach().to(DType::f64);
    for (const Handle<Metric>& metric : model_.metrics) metric->update(state.outputs, state.batch);
  }

  Tensor loss() const { return loss_.defined() ? loss_ : zeros({}); }

  Scalars named(const std::string& prefix, int64_t loss_divisor = 1) const {
    Scalars scores{{prefix + "/loss", loss().item() / static_cast<double>(loss_divisor)}};
    for (const Handle<Metric>& metric : model_.metrics)
      scores[prefix + "/" + metric->name()] = metric->compute();
    return scores;
  }

 private:
  const Model& model_;
  Tensor loss_;
};

void train_microbatch(State& state, int64_t loss_count) {
  send(Event::before_forward, state);
  state.outputs = state.model.forward(state.model.module, state.batch);
  send(Event::after_forward, state);
  state.loss_targets = targets_of(state.batch);
  send(Event::before_loss, state);
  state.loss = summed_loss(state) / loss_count;
  send(Event::after_loss, state);
  send(Event::before_backward, state);
  state.loss.backward();
  send(Event::after_backward, state);
}

// Puts a model in evaluation mode, and then each of its modules back as it was.
class EvalMode {
 public:
  explicit EvalMode(const nn::Module& model) {
    for (const auto& [path, module] : model.named_modules())
      modes_.emplace_back(module, module.is_training());
    model.eval();
  }
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode() {
    for (const auto& [module, training] : modes_) module.layer().set_training(training);
  }

 private:
  std::vector<std::pair<nn::Module, bool>> modes_;
};

Scalars score(State& state, const Evaluator& evaluator) {
  const auto& forward = state.model.eval_forward ? state.model.eval_forward : state.model.forward;
  Scores scores(state.model);
  int64_t loss_count = 0;
  data::Epoch batches = evaluator.loader.epoch(0);
  for (int64_t number = 0; number < limited(evaluator.loader.size(), state.eval_subset_num_batches);
       ++number) {
    const Override draws(scope().random, {.seed = mix_key(state.seed, "eval"), .step = number});
    state.batch = batches.next().value_or(Batch());
    send(Event::eval_batch_start, state);
    loss_count += state.model.loss_count(state.batch);
    for_each_microbatch(state, [&] {
      send(Event::eval_before_forward, state);
      state.outputs = forward(state.model.module, state.batch);
      send(Event::eval_after_forward, state);
      state.loss_targets = targets_of(state.batch);
      scores.add(summed_loss(state), state);
    });
    send(Event::eval_batch_end, state);
  }
  return scores.named(evaluator.name, std::max<int64_t>(loss_count, 1));
}

}  // namespace

void train_batch(State& state) {
  state.optimizer.set_lr_factor(state.scheduler ? state.scheduler(state.clock()) : 1);
  send(Event::before_train_batch, state);
  state.optimizer.zero_grad();

  // Running statistics wait for the optimizer, so that a step which fails changes nothing.
  DeferredUpdates statistics;
  Scores scores(state.model);
  const int64_t loss_count = std::max<int64_t>(state.model.loss_count(state.batch), 1);
  for_each_microbatch(state, [&] {
    train_microbatch(state, loss_count);
    scores.add(state.loss, state);
    state.outputs = state.outputs.detach();  // lets go of the tape
  });
  state.loss = scores.loss();
  send(Event::after_train_batch, state);
  state.optimizer.step();
  statistics.apply();

  state.train_metrics = scores.named("train");
  state.pending_log.insert(state.train_metrics.begin(), state.train_metrics.end());
  const auto& groups = state.optimizer.groups();
  for (std::size_t i = 0; i < groups.size(); ++i)
    state.log(i == 0 ? "lr" : formatted("lr/group{}", i), groups[i].lr);
}

void evaluate(State& state, const Evaluators& evaluators) {
  const auto guard = no_grad();
  const EvalMode mode(state.model.module);
  const Override train_batch(state.batch, {});
  state.eval_metrics.clear();
  send(Event::eval_before_all, state);
  for (const Evaluator& evaluator : evaluators) {
    send(Event::eval_start, state);
    for (const auto& [name, value] : score(state, evaluator))
      state.log(name, state.eval_metrics[name] = value);
    send(Event::eval_end, state);
  }
  send(Event::eval_after_all, state);
}

}  // namespace stretto::detail
