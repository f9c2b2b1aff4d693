// Evaluation and prediction.
#include <algorithm>

#include "nn/tree.h"
#include "trainer/loop/microbatches.h"
#include "trainer/loop/scores.h"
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
        module_(state.model.module),
        mode_(module_) {
    if (!state.averaged_weights.empty()) {
      for (const auto& [name, values] : module_.state_dict()) live_weights_[name] = values.clone();
      module_.load_state_dict(state.averaged_weights);
    }
    module_.to(*state.device);
  }
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode() {
    if (!live_weights_.empty()) module_.load_state_dict(live_weights_, false);
  }

 private:
  Override<bool> no_grad_ = no_grad();
  Override<Batch> train_batch_;
  Override<Targets> train_targets_;
  nn::Module module_;
  nn::detail::InEvaluationMode mode_;
  NamedTensors live_weights_;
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
void infer_microbatches(State& state, const PassEvents& events,
                        const std::function<void()>& forward, const std::function<void()>& compute,
                        const std::function<void()>& keep) {
  const MicrobatchSize microbatch(state, state.auto_eval_microbatch);
  const int64_t samples = state.batch_rules.count_samples(state.batch);
  for (int64_t first = 0; first < samples;) {
    const int64_t size = microbatch.of(samples - first);
    const Microbatch part(state, first, size, samples);
    try {
      dispatch(events.before_forward, state);
      forward();
      dispatch(events.after_forward, state);
      compute();
    } catch (const OutOfMemoryError& error) {
      state.outputs = {};
      state.named_outputs.clear();
      microbatch.back_off(size, error);
      continue;
    }
    keep();
    first += size;
  }
}

void run_pass(State& state, const data::Loader& loader, int64_t batch_count, data::Shard shard,
              const PassEvents& events, const std::function<void()>& run_batch) {
  dispatch(events.start, state);
  data::Epoch batches = loader.epoch(0, 0, *state.device, shard);
  for (int64_t number = 0; number < batch_count; ++number) {
    const data::Portion own = loader.portion(number, shard);
    const Override random(
        scope().random,
        {.seed = mix_key(state.seed, "eval"), .step = number, .first_sample = own.first});
    state.batch = batches.next().value_or(Batch());
    if (own.size == 0) continue;
    dispatch(events.batch_start, state);
    run_batch();
    dispatch(events.batch_end, state);
  }
}

const auto& eval_forward_of(const Model& model) {
  return model.eval_forward ? model.eval_forward : model.forward;
}

// One phase's scores on one evaluator's data.
class PhaseEvaluation {
 public:
  PhaseEvaluation(State& state, std::size_t index)
      : state_(state),
        phase_(state, index),
        counts_(phase_.terms().size()),
        scores_(state, phase_, counts_.size()) {}

  void add_batch() {
    const PhaseScope running(state_, phase_);
    std::vector<Tensor> sums;
    const auto forward = [&] { phase_.forward(state_, eval_forward_of(state_.model)); };
    const auto compute = [&] {
      state_.loss_targets = targets_of(state_.batch);
      sums = phase_.loss_sums();
    };
    infer_microbatches(state_, kEvalEvents, forward, compute, [&] {
      scores_.add(sums);
      for (std::size_t i = 0; i < counts_.size(); ++i)
        counts_[i] += static_cast<double>(phase_.loss_count(i));
    });
  }

  // Returns the earlier phases' scores with this one's added.
  Scalars finish(const std::string& evaluator, const Scalars& earlier) {
    scores_.merge_peers();
    double loss = 0;
    std::vector<double> means;
    for (const double count : summed(state_.peers, counts_)) {
      const std::size_t term = means.size();
      means.push_back(scores_.totals()[term].item() / std::max(count, 1.0));
      loss += phase_.terms().at(term).weight * means.back();
    }
    return scores_.named(evaluator, loss, means, earlier);
  }

 private:
  State& state_;
  PhaseView phase_;
  std::vector<double> counts_;  // of each term
  Scores scores_;
};

Scalars score(State& state, const Evaluator& evaluator) {
  std::vector<PhaseEvaluation> phases;
  while (phases.size() < phase_count(state)) phases.emplace_back(state, phases.size());
  run_pass(state, evaluator.loader, limited(evaluator.loader.size(), state.eval_subset_num_batches),
           own_shard(state), kEvalEvents, [&] {
             for (PhaseEvaluation& phase : phases) phase.add_batch();
           });
  Scalars scores;
  for (PhaseEvaluation& phase : phases) scores = phase.finish(evaluator.name, scores);
  return scores;
}

}  // namespace

void evaluate(State& state, const Evaluators& evaluators) {
  broadcast_buffers(state);
  const InferenceMode mode(state);
  state.eval_metrics.clear();
  dispatch(Event::eval_before_all, state);
  for (const Evaluator& evaluator : evaluators) {
    const Override name(state.evaluator, evaluator.name);
    for (const auto& [key, value] : score(state, evaluator))
      state.log(key, state.eval_metrics[key] = value);
    dispatch(Event::eval_end, state);
  }
  dispatch(Event::eval_after_all, state);
}

Tensor predict(State& state, const data::Loader& loader) {
  const InferenceMode mode(state);
  std::vector<Tensor> parts;
  Tensor part;
  state.named_outputs.clear();
  const auto forward = [&] {
    const Override precision(scope().precision, state.precision);
    state.outputs = eval_forward_of(state.model)(state.model.module, state.batch);
  };
  run_pass(state, loader, loader.size(), {}, kPredictEvents, [&] {
    infer_microbatches(
        state, kPredictEvents, forward, [&] { part = scored(state).first; },
        [&] { parts.push_back(part); });
  });
  dispatch(Event::predict_end, state);
  const Tensor outputs = cat(parts);
  return size_of(outputs.dtype()) == 2 ? outputs.to(DType::f32) : outputs;
}

}  // namespace stretto::detail
