#include "stretto/algorithms/shortening.h"

#include "algorithms/common.h"
#include "nn/tree.h"
#include "stretto/algorithms/lora.h"
#include "stretto/nn/layers.h"

namespace stretto {

void fields(LayerFreezingOptions& o, Fields& list) {
  list.add("freeze_start", o.freeze_start, "the share of the run before any layer stops")
      .within(0, 1);
  list.add("freeze_level", o.freeze_level, "the share that have stopped by the end").within(0, 1);
}

void fields(ScaleScheduleOptions& o, Fields& list) {
  list.add("ratio", o.ratio, "the factor").at_least(1e-9);
}

int64_t functional::freeze_layers(const nn::Module& model, double fraction,
                                  const LayerFreezingOptions& options) {
  check_fields("layer_freezing", options);
  if (fraction <= options.freeze_start || options.freeze_start == 1) return 0;
  std::vector<nn::Module> layers;
  for (const auto& [path, part] : model.named_modules()) {
    const nn::Members members = nn::detail::members_of(part);
    if (members.children.empty() && !members.parameters.empty()) layers.push_back(part);
  }
  const double share = options.freeze_level * (std::min(fraction, 1.0) - options.freeze_start) /
                       (1 - options.freeze_start);
  const auto count = static_cast<int64_t>(
      share * static_cast<double>(std::max<int64_t>(std::ssize(layers) - 1, 0)) + 1e-9);
  for (int64_t i = 0; i < count; ++i) {
    layers[i].requires_grad_(false);
    if (auto* norm = layers[i].as<nn::BatchNorm>()) norm->options.momentum = 0;
  }
  return count;
}

optim::Scheduler functional::scale_schedule(optim::Scheduler scheduler, double ratio) {
  detail::require_at_least("scale_schedule", "ratio", ratio, 1e-9);
  return [scheduler = std::move(scheduler), ratio](Clock clock) {
    clock.schedule_ratio *= ratio;
    return scheduler(clock);
  };
}

namespace algorithms {

LayerFreezing::LayerFreezing(const LayerFreezingOptions& options)
    : options_(check_fields("layer_freezing", options)) {}

void LayerFreezing::on(Event event, State& state) {
  detail::refuse_beside<Lora>(
      event, state, "layer_freezing and lora can't go together: both choose what trains.");
  if (event == Event::init) fraction_ = 0;
  if (event == Event::fit_start && state.max_duration == 1_ep)
    notify("layer_freezing acts between epochs, and this run has only one.");
  if (event == Event::epoch_end) fraction_ = state.clock().fraction();
  if (event != Event::epoch_end && event != Event::fit_start) return;
  const int64_t frozen = functional::freeze_layers(state.model.module, fraction_, options_);
  if (event == Event::epoch_end)
    state.log("layer_freezing/layers_frozen", static_cast<double>(frozen));
}

NamedTensors LayerFreezing::state_dict() const {
  return {{"fraction", scalar_tensor(fraction_, DType::f64)}};
}

void LayerFreezing::load_state_dict(const NamedTensors& state) {
  fraction_ = nn::input_named(state, "fraction").item();
}

ScaleSchedule::ScaleSchedule(const ScaleScheduleOptions& options)
    : options_(check_fields("scale_schedule", options)) {}

void ScaleSchedule::on(Event event, State& state) {
  if (event != Event::init) return;
  state.max_duration = state.max_duration.scaled(options_.ratio);
  state.scale_schedule_ratio *= options_.ratio;
}

}  // namespace algorithms
}  // namespace stretto
