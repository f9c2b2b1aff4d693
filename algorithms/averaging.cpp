#include "stretto/algorithms/averaging.h"

#include <cmath>
#include <numbers>

#include "algorithms/batch_norm_statistics.h"
#include "algorithms/common.h"

namespace stretto {
namespace {

constexpr const char* kAveragePrefix = "average/";

bool is_tick(Event event) { return event == Event::batch_end || event == Event::epoch_end; }

// The average starts from the weights of that moment, which a short run never outweighs.
void warn_if_start_remains(const EmaOptions& o, const Clock& clock, bool is_at_end) {
  const Time interval = clock.resolve(o.update_interval.value_or(1_ba));
  const Time start = clock.resolve(o.ema_start);
  const Time end = clock.resolve(clock.max_duration);
  // Unless the units agree, the number of updates is known only at the end.
  if (is_at_end == (end.unit == interval.unit)) return;
  const double length = is_at_end ? clock.elapsed(interval.unit) : end.value;
  const double updates =
      (length - (start.unit == interval.unit ? start.value : 0)) / interval.value;
  if (const double share = std::pow(o.smoothing.value_or(0), updates); updates > 0 && share > 0.05)
    notify(formatted(
        "ema: the half-life is too long for this run, whose average ends as {:.0f}% the weights "
        "that it began with. Set half_life to about a tenth of the run.",
        100 * share));
}

}  // namespace

void fields(EmaOptions& o, Fields& list) {
  list.add("half_life", o.half_life, "how long until a value counts half");
  list.add("smoothing", o.smoothing, "or else the share of the average that an update keeps")
      .within(0, 1);
  list.add("update_interval", o.update_interval, "by default one of the half life's unit").above(0);
  list.add("ema_start", o.ema_start, "when the average begins");
}

void fields(SwaOptions& o, Fields& list) {
  list.add("swa_start", o.swa_start, "when it begins");
  list.add("swa_end", o.swa_end, "when the average replaces the weights");
  list.add("update_interval", o.update_interval, "how often they join it").above(0);
  list.add("schedule_swa_lr", o.schedule_swa_lr, "whether the rate moves to swa_lr meanwhile");
  list.add("swa_lr", o.swa_lr, "by default the rate at the start").at_least(0);
  list.add("anneal_steps", o.anneal_steps, "updates that the move takes").at_least(1);
  list.add("anneal_strategy", o.cosine_annealing, "linear or cos",
           {{"linear", false}, {"cos", true}});
  list.add("batch_norm_batches", o.batch_norm_batches,
           "batches from which running statistics are computed again")
      .at_least(0);
}

void functional::compute_ema(const nn::Module& model, NamedTensors& average, double smoothing) {
  detail::require_share("ema", "smoothing", smoothing);
  for (const auto& [name, values] : model.state_dict()) {
    Tensor& mean = average[name];
    if (!mean.defined() || !is_floating(values.dtype()) || smoothing == 0) mean = values.clone();
    else mean = mean.to(values.device()).lerp_(values, 1 - smoothing);
  }
}

namespace algorithms {

EMA::EMA(const EmaOptions& options) : options_(check_fields("ema", options)) {
  const Time interval = options.update_interval.value_or(
      Time{1, options.smoothing ? TimeUnit::batch : options.half_life.unit});
  options_.update_interval = interval;
  if (!options.smoothing) {
    if (interval.unit != options.half_life.unit || options.half_life.value <= 0 ||
        (interval.unit == TimeUnit::duration && interval.value >= 1))
      fail<ValueError>(
          "ema: half_life must be positive, with an update_interval in its unit; got {} and {}.",
          options.half_life, interval);
    options_.smoothing = std::exp2(-interval.value / options.half_life.value);
  }
}

void EMA::on(Event event, State& state) {
  detail::refuse_beside<SWA>(
      event, state,
      "ema and swa can't go together, since each decides which weights the run ends with.");
  if (event == Event::init) average_.clear();
  if (event == Event::fit_start || event == Event::fit_end)
    warn_if_start_remains(options_, state.clock(), event == Event::fit_end);
  if (event == Event::fit_start) checked_ = state.timestamp;
  if (event != Event::after_load && event != Event::fit_start && !is_tick(event)) return;
  const Clock clock = state.clock();
  const bool is_due = is_tick(event) && clock.has_passed(*options_.update_interval,
                                                         std::exchange(checked_, state.timestamp));
  if (average_.empty() ? event != Event::after_load && clock.has_reached(options_.ema_start)
                       : is_due)
    functional::compute_ema(state.model.module, average_, *options_.smoothing);
  state.averaged_weights = average_;
}

SWA::SWA(const SwaOptions& options) : options_(check_fields("swa", options)) {
  if (options.swa_start.unit == options.swa_end.unit &&
      options.swa_start.value >= options.swa_end.value)
    fail<ValueError>("swa: swa_start must come before swa_end; got {} and {}.", options.swa_start,
                     options.swa_end);
}

void SWA::on(Event event, State& state) {
  if (event == Event::init) *this = SWA(options_);
  if (event == Event::fit_start) checked_ = state.timestamp;
  if (is_done_ ||
      (event != Event::before_train_batch && event != Event::fit_end && !is_tick(event)))
    return;
  const Clock clock = state.clock();
  const bool is_due = is_tick(event) && clock.has_passed(options_.update_interval,
                                                         std::exchange(checked_, state.timestamp));
  if (!clock.has_reached(options_.swa_start)) return;
  if (event == Event::before_train_batch) return anneal(state);
  if ((is_due || count_ == 0) &&
      std::exchange(last_batch_, state.timestamp.batch) != state.timestamp.batch) {
    functional::compute_ema(state.model.module, average_,
                            static_cast<double>(count_) / static_cast<double>(count_ + 1));
    ++count_;
  }
  if (event == Event::fit_end || clock.has_reached(options_.swa_end)) finish(state);
}

void SWA::anneal(State& state) {
  if (!options_.schedule_swa_lr) return;
  const double done =
      std::min(static_cast<double>(count_) / static_cast<double>(options_.anneal_steps), 1.0);
  std::size_t i = 0;
  for (const auto& [phase, optimizer] : state.optimizers()) {
    for (optim::ParameterGroup& group : optimizer.groups()) {
      if (i == first_rates_.size()) first_rates_.push_back(group.lr);
      const double first = first_rates_[i++];
      group.lr =
          std::lerp(first, options_.swa_lr.value_or(first),
                    options_.cosine_annealing ? (1 - std::cos(std::numbers::pi * done)) / 2 : done);
    }
  }
}

void SWA::finish(State& state) {
  if (count_ == 1)
    notify("swa had only one set of weights to average. Shorten its update_interval.");
  state.model.module.load_state_dict(std::exchange(average_, {}));
  // The statistics of the averaged weights are not the average of their statistics.
  detail::average_statistics(state, detail::learning_norms(state.model.module),
                             state.timestamp.epoch, options_.batch_norm_batches);
  state.evaluated_batch = -1;  // these weights have not been scored
  is_done_ = true;
}

NamedTensors SWA::state_dict() const {
  NamedTensors state{{"count", scalar_tensor(count_)},
                     {"last_batch", scalar_tensor(last_batch_)},
                     {"is_done", scalar_tensor(is_done_)},
                     {"first_rates", tensor(first_rates_)}};
  for (const auto& [name, values] : average_) state[kAveragePrefix + name] = values;
  return state;
}

void SWA::load_state_dict(const NamedTensors& state) {
  count_ = nn::input_named(state, "count").item<int64_t>();
  last_batch_ = nn::input_named(state, "last_batch").item<int64_t>();
  is_done_ = nn::input_named(state, "is_done").item<bool>();
  first_rates_ = nn::input_named(state, "first_rates").to_vector<double>();
  for (const auto& [name, values] : state) {
    if (name.starts_with(kAveragePrefix))
      average_[name.substr(std::string_view(kAveragePrefix).size())] = values;
  }
}

}  // namespace algorithms
}  // namespace stretto
