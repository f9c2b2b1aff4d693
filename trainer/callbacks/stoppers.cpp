#include "base/format.h"
#include "stretto/base/fields.h"
#include "stretto/tensor/factories.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/checkpoint/records.h"

namespace stretto::callbacks {

using detail::check_is_logged;
using detail::names_a_cost;

MetricWatcher::MetricWatcher(std::string monitor, std::optional<bool> lower_is_better,
                             bool on_each_batch)
    : monitor_(std::move(monitor)),
      lower_is_better_(lower_is_better.value_or(names_a_cost(monitor_))),
      on_each_batch_(on_each_batch) {}

void MetricWatcher::on(Event event, State& state) {
  if (event == Event::fit_start) check_is_logged(monitor_, state);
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
  }
  state.stop_requested |= now - best_time_ > patience.value;
}

NamedTensors EarlyStopper::state_dict() const {
  return {{"best", scalar_tensor(best_, DType::f64)},
          {"best_time", scalar_tensor(best_time_, DType::f64)}};
}

void EarlyStopper::load_state_dict(const NamedTensors& state) {
  best_ = state.at("best").item();
  best_time_ = state.at("best_time").item();
}

}  // namespace stretto::callbacks
