// What the built-in rules share.
#pragma once

#include "kernels/optimizers.h"
#include "optim/staged.h"
#include "stretto/tensor/factories.h"
#include "tensor/raw.h"

namespace stretto::optim::detail {

// How weight decay is applied.
enum class Decay : std::uint8_t { in_gradient, times_rate, times_schedule };

inline kernels::StepSize step_size(const Update& u, Decay decay) {
  if (decay == Decay::in_gradient) return {u.state.step, u.lr, u.weight_decay};
  const double schedule = u.initial_lr > 0 ? u.lr / u.initial_lr : 0;
  return {u.state.step, u.lr, 0,
          1 - u.weight_decay * (decay == Decay::times_rate ? u.lr : schedule)};
}

// The buffers are named, or null where the kernel has no use for one.
inline kernels::ParameterRange range_of(const Update& u, Decay decay, const char* first,
                                        const char* second = nullptr, const char* extra = nullptr) {
  const auto buffer = [&](const char* name) {
    return name != nullptr ? array_of(u.state.buffer(name)) : kernels::Target();
  };
  const Parameter& weights = u.state.parameter;
  return {weights.numel(), step_size(u, decay), array_of(weights), array_of(weights.grad()),
          buffer(first),   buffer(second),      buffer(extra)};
}

// On a CPU, LAMB needs room for one parameter's direction at a time.
inline Tensor lend_direction(std::vector<kernels::ParameterRange>& ranges) {
  int64_t largest = 0;
  for (const kernels::ParameterRange& range : ranges)
    largest = std::max(largest, range.count * size_of(range.weights.dtype));
  Tensor room = empty({largest}, DType::u8);
  for (kernels::ParameterRange& range : ranges)
    range.extra = {array_of(room).data, range.weights.dtype};
  return room;
}

// One kernel for all the parameters.
template <class Step, class... Names>
Rule fused_rule(const char* name, const Step& step, Decay decay, Names... buffers) {
  const auto prepare = [=](const std::vector<Update>& updates) -> StagedUpdate::Commit {
    const Device device = updates[0].state.parameter.device();
    std::vector<kernels::ParameterRange> ranges;
    ranges.reserve(updates.size());
    for (const Update& update : updates) ranges.push_back(range_of(update, decay, buffers...));
    Tensor room;
    if (std::same_as<Step, kernels::LambStep> && device == Device::cpu())
      room = lend_direction(ranges);
    return [=, &updates, ranges = std::move(ranges), room = std::move(room)] {
      kernels::optimizer_step(KernelCall(name, device), step, ranges);
      for (const Update& update : updates) stretto::detail::note_write(update.state.parameter);
    };
  };
  Rule rule{name, StagedUpdate{prepare}};
  for (const char* buffer : std::initializer_list<const char*>{buffers...})
    rule.buffers += buffer != nullptr ? 1 : 0;
  return rule;
}

}  // namespace stretto::optim::detail
