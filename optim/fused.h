// What the built-in rules share.
#pragma once

#include "kernels/optimizers.h"
#include "stretto/optim/optimizer.h"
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

// One kernel for all the parameters. Every buffer is made before it runs, so it can't fail halfway.
template <class Step, class... Names>
Rule fused_rule(const char* name, const Step& step, Decay decay, Names... buffers) {
  Rule rule{name, [=](const std::vector<Update>& updates) {
              std::vector<kernels::ParameterRange> ranges;
              ranges.reserve(updates.size());
              for (const Update& update : updates)
                ranges.push_back(range_of(update, decay, buffers...));
              kernels::optimizer_step(KernelCall(name, updates[0].state.parameter.device()), step,
                                      ranges);
              for (const Update& update : updates)
                stretto::detail::note_write(update.state.parameter);
            }};
  for (const char* buffer : std::initializer_list<const char*>{buffers...})
    rule.buffers += buffer != nullptr ? 1 : 0;
  return rule;
}

}  // namespace stretto::optim::detail
