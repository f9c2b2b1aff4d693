#include "optim/slow_weights.h"
#include "stretto/base/fields.h"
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
  check_fields("lookahead", options);
  return [options](const Optimizer& base, const Optimizer::Recompute& recompute) {
    for (ParameterState* state : base.active_states()) {
      if (!state->buffers.contains(kSlowWeights))
        state->buffers.emplace(kSlowWeights, state->parameter.detach().clone());
      state->buffer(kSlowWeights);  // one from a file is copied now, and not after the step
    }
    base.step(recompute);
    if (base.step_count() % options.k == 0) synchronise(base, options.alpha);
  };
}

}  // namespace

void fields(LookaheadOptions& o, Fields& list) {
  list.add("k", o.k, "the base optimizer's steps between two moves of the slow weights")
      .at_least(1);
  list.add("alpha", o.alpha, "how far they move").within(0, 1);
}

Lookahead::Lookahead(const Optimizer& base, const LookaheadOptions& options)
    : Optimizer(base, lookahead_step(options)) {}

}  // namespace stretto::optim
