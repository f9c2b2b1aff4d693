#include "base/format.h"
#include "stretto/base/fields.h"
#include "stretto/tensor/factories.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/checkpoint/records.h"
#include "trainer/loop/steps.h"

namespace stretto::callbacks {

using detail::check_is_logged;
using detail::names_a_cost;

namespace {

constexpr std::string_view kBestWeightsPrefix = "best_weights/";

}  // namespace

MetricWatcher::MetricWatcher(std::string monitor, std::optional<bool> lower_is_better,
                             bool on_each_batch)
    : monitor_(std::move(monitor)),
      lower_is_better_(lower_is_better.value_or(names_a_cost(monitor_))),
      on_each_batch_(on_each_batch) {}

void MetricWatcher::on(Event event, State& state) {
  if (event == Event::fit_start) check_is_logged(monitor_, state);
  if (event == Event::fit_end) end_fit(state);
  if (event == Event::eval_standalone_start) is_standalone_ = true;
  if (event == Event::fit_start || event == Event::batch_end) is_standalone_ = false;
  const bool has_train_value = event == (on_each_batch_ ? Event::batch_end : Event::epoch_end);
  if (is_standalone_ || (!has_train_value && event != Event::eval_after_all)) return;
  const Scalars& values = has_train_value ? state.train_metrics : state.eval_metrics;
  if (const auto value = values.find(monitor_); value != values.end())
    judge(as_score(value->second), state);
}

void fields(EarlyStopperOptions& o, Fields& list) {
  list.add("monitor", o.monitor, "the metric to judge, such as eval/accuracy");
  list.add("patience", o.patience, "how old the best value may get");
  list.add("min_delta", o.min_delta, "the least change that counts").at_least(0);
  list.add("keep_best", o.keep_best,
           "whether the run ends with the best value's weights, and not the last");
  list.add("lower_is_better", o.lower_is_better,
           "by default, whether the name is that of a loss or an error");
}

void fields(ThresholdStopperOptions& o, Fields& list) {
  list.add("monitor", o.monitor, "the metric to judge, such as eval/accuracy").required();
  list.add("threshold", o.threshold, "the value to get past").required();
  list.add("stop_on_batch", o.stop_on_batch,
           "whether a training metric is judged after each batch");
  list.add("lower_is_better", o.lower_is_better,
           "by default, whether the name is that of a loss or an error");
}

EarlyStopper::EarlyStopper(const EarlyStopperOptions& options)
    : MetricWatcher(options.monitor, options.lower_is_better,
                    options.patience.unit != TimeUnit::epoch),
      options_(check_fields("early_stopper", options)) {}

void EarlyStopper::judge(double score, State& state) {
  const Clock clock = state.clock();
  const Time patience = clock.resolve(options_.patience);
  const double now = clock.elapsed(patience.unit);
  if (score > best_ + options_.min_delta) {
    best_ = score;
    best_time_ = now;
    if (options_.keep_best) best_weights_ = detail::copy_of_what_trains(state);
  }
  if (now - best_time_ <= patience.value || std::exchange(state.stop_requested, true)) return;
  notify(formatted(
      "Stopping early: {} has not improved on {:.4g} for over {}.{}", options_.monitor,
      as_score(best_), options_.patience,
      options_.keep_best ? "" : " The last weights are kept; for the best, set keep_best."));
}

void EarlyStopper::end_fit(State& state) {
  if (best_weights_.empty()) return;
  detail::restore_weights(state, best_weights_);
  notify(formatted("Keeping the weights with the best {}, {:.4g}.", options_.monitor,
                   as_score(best_)));
}

NamedTensors EarlyStopper::state_dict() const {
  NamedTensors state{{"best", scalar_tensor(best_, DType::f64)},
                     {"best_time", scalar_tensor(best_time_, DType::f64)}};
  for (const auto& [name, values] : best_weights_)
    state[std::string(kBestWeightsPrefix) + name] = values;
  return state;
}

void EarlyStopper::load_state_dict(const NamedTensors& state) {
  best_ = state.at("best").item();
  best_time_ = state.at("best_time").item();
  for (const auto& [name, values] : state) {
    if (options_.keep_best && name.starts_with(kBestWeightsPrefix))
      best_weights_[name.substr(kBestWeightsPrefix.size())] = values;
  }
}

void ThresholdStopper::judge(double score, State& state) {
  if (score > as_score(threshold_) && !std::exchange(state.stop_requested, true))
    notify(formatted("Stopping early: {:.4g} is past the threshold of {:.4g}.", as_score(score),
                     threshold_));
}

}  // namespace stretto::callbacks
