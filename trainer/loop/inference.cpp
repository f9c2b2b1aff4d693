// Evaluation and prediction.
#include <algorithm>

#include "trainer/loop/microbatches.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// Evaluation mode, with any averaged weights and without gradients. Afterwards each module, and the
// batch, is as it was.
class InferenceMode {
 public:
  explicit InferenceMode(State& state)
      : train_batch_(state.batch, {}),
        train_targets_(state.loss_targets, {}),
        module_(state.model.module) {
    if (!state.averaged_weights.empty()) {
      for (const auto& [name, values] : module_.state_dict()) live_weights_[name] = values.clone();
      module_.load_state_dict(state.averaged_weights);
    }
    for (const auto& [path, module] : state.model.module.named_modules())
      modes_.push_back({module, &module.layer(), module.is_training()});
    state.model.module.to(*state.device).eval();
  }
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode() {
    for (const Mode& mode : modes_) mode.layer->set_training(mode.was_training);
    if (!live_weights_.empty()) module_.load_state_dict(live_weights_, false);
  }

 private:
  struct Mode {
    nn::Module keeps_alive;
    nn::Layer* layer;
    bool was_training;
  };
  Override<bool> no_grad_ = no_grad();
  Override<Batch> train_batch_;
  Override<Targets> train_targets_;
  nn::Module module_;
  NamedTensors live_weights_;
  std::vector<Mode> modes_;
};

struct PassEvents {
  Event start, batch_start, before_forward, after_forward, batch_end;
};

constexpr PassEvents kEvalEvents{Event::eval_start, Event::eval_batch_start,
                                 Event::eval_before_forward, Event::eval_after_forward,
                                 Event::eval_batch_end};
constexpr PassEvents kPredictEvents{Event::predict_start, Event::predict_batch_start,
                                    Event::predict_before_forward, Event::predict_after_forward,
                                    Event::predict_batch_end};

// For each microbatch: `compute` may run out of memory and be tried again, and then `keep` runs.
struct Consumer {
  std::function<void()> compute;
  std::function<void()> keep;
};

void run_batch(State& state, const PassEvents& events, const Consumer& consumer) {
  const MicrobatchSize microbatch(state, state.auto_eval_microbatch);
  const int64_t samples = state.batch_rules.count_samples(state.batch);
  for (int64_t first = 0; first < samples;) {
    const int64_t size = microbatch.of(samples - first);
    const Microbatch part(state, first, size, samples);
    try {
      send(events.before_forward, state);
      state.outputs = run_forward(
          state, state.model.eval_forward ? state.model.eval_forward : state.model.forward);
      send(events.after_forward, state);
      consumer.compute();
    } catch (const OutOfMemoryError& error) {
      state.outputs = {};
      microbatch.back_off(size, error);
      continue;
    }
    consumer.keep();
    first += size;
  }
}

void run_pass(State& state, const data::Loader& loader, int64_t batch_count, data::Shard shard,
              const PassEvents& events, const Consumer& consumer) {
  send(events.start, state);
  data::Epoch batches = loader.epoch(0, 0, *state.device, shard);
  for (int64_t number = 0; number < batch_count; ++number) {
    const data::Portion own = loader.portion(number, shard);
    const Override draws(
        scope().random,
        {.seed = mix_key(state.seed, "eval"), .step = number, .first_sample = own.first});
    state.batch = batches.next().value_or(Batch());
    if (own.size == 0) continue;
    send(events.batch_start, state);
    run_batch(state, events, consumer);
    send(events.batch_end, state);
  }
}

Scalars score(State& state, const Evaluator& evaluator) {
  Scores scores(state.model);
  Tensor loss;
  int64_t loss_count = 0;
  const auto compute = [&] {
    state.loss_targets = targets_of(state.batch);
    loss = summed_loss(state);
  };
  const auto keep = [&] {
    scores.add(loss, state);
    loss_count += state.model.loss_count(state.batch);
  };
  run_pass(state, evaluator.loader, limited(evaluator.loader.size(), state.eval_subset_num_batches),
           own_shard(state), kEvalEvents, {compute, keep});
  scores.merge(state.peers);
  loss_count = static_cast<int64_t>(summed(state.peers, {static_cast<double>(loss_count)})[0]);
  return scores.named(evaluator.name, std::max<int64_t>(loss_count, 1));
}

}  // namespace

void evaluate(State& state, const Evaluators& evaluators) {
  share_buffers(state);
  const InferenceMode mode(state);
  state.eval_metrics.clear();
  send(Event::eval_before_all, state);
  for (const Evaluator& evaluator : evaluators) {
    const Override name(state.evaluator, evaluator.name);
    for (const auto& [key, value] : score(state, evaluator))
      state.log(key, state.eval_metrics[key] = value);
    send(Event::eval_end, state);
  }
  send(Event::eval_after_all, state);
}

Tensor predict(State& state, const data::Loader& loader) {
  const InferenceMode mode(state);
  std::vector<Tensor> parts;
  Tensor part;
  run_pass(state, loader, loader.size(), {}, kPredictEvents,
           {[&] { part = scored(state).first; }, [&] { parts.push_back(part); }});
  send(Event::predict_end, state);
  const Tensor outputs = cat(parts);
  return size_of(outputs.dtype()) == 2 ? outputs.to(DType::f32) : outputs;
}

}  // namespace stretto::detail
