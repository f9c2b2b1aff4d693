#include "base/format.h"
#include "optim/slow_weights.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

using detail::kSlowWeights;

void synchronise(const Optimizer& base, double alpha) {
  for (ParameterGroup& group : base.groups()) {
    for (ParameterState& state : group.states) {
      if (!state.buffers.contains(kSlowWeights) || !state.parameter.requires_grad()) continue;
      const Tensor weights = state.parameter.detach();
      weights.copy_(state.buffer(kSlowWeights).lerp_(weights, alpha));
    }
  }
}

Optimizer::Wrapper lookahead_step(const LookaheadOptions& options) {
  if (options.k < 1 || !(options.alpha >= 0 && options.alpha <= 1))
    fail<ValueError>("Lookahead needs k of at least 1 and alpha from 0 to 1; got {} and {}.",
                     options.k, options.alpha);
  return [options](const Optimizer& base, const Optimizer::Recompute& recompute) {
    for (ParameterState* state : base.active_states()) {
      if (!state->buffers.contains(kSlowWeights))
        state->buffers.emplace(kSlowWeights, state->parameter.detach().clone());
    }
    base.step(recompute);
    if (base.step_count() % options.k == 0) synchronise(base, options.alpha);
  };
}

}  // namespace

Lookahead::Lookahead(const Optimizer& base, const LookaheadOptions& options)
    : Optimizer(base, lookahead_step(options)) {}

}  // namespace stretto::optim
