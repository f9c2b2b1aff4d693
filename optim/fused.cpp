// The optimizers whose step is one kernel over all of a group's parameters.
#include "kernels/optimizers.h"
#include "optim/checks.h"
#include "stretto/optim/optimizer.h"
#include "tensor/raw.h"

namespace stretto::optim {
namespace {

using States = std::vector<ParameterState*>;

// `first` and `second` name the buffers that the kernel needs, or are null.
template <class Step>
void run_kernel(void (*kernel)(const kernels::Context&, const Step&,
                               std::span<const kernels::ParameterRange>),
                const Step& step, const States& states, const char* first, const char* second) {
  using stretto::detail::memory;
  if (states.empty()) return;
  std::vector<kernels::ParameterRange> ranges;
  for (ParameterState* state : states) {
    const Parameter& weights = state->parameter;
    if (size_of(weights.dtype()) < 4)
      fail<DTypeError>(
          "parameter '{}' is {}, too coarse to take small steps. Keep trained weights in f32.",
          weights.path(), weights.dtype());
    const auto buffer = [&](const char* name) {
      return name != nullptr ? memory(state->buffer(name)) : kernels::Target();
    };
    ranges.push_back({weights.numel(), memory(weights), memory(weights.grad()), buffer(first),
                      buffer(second), state->step});
  }
  kernel(stretto::detail::context(states.front()->parameter.device()), step, ranges);
  for (const ParameterState* state : states) stretto::detail::note_write(state->parameter);
}

Optimizer::Rule sgd_rule(const SgdOptions& o, bool decoupled) {
  detail::below_one("momentum", o.momentum);
  detail::not_negative("dampening", o.dampening);
  if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
    fail<ValueError>("nesterov needs a momentum above 0 and no dampening; got {} and {}.",
                     o.momentum, o.dampening);
  return [=](const ParameterGroup& group, const States& states) {
    const double schedule = group.initial_lr > 0 ? group.lr / group.initial_lr : 0;
    const kernels::SgdStep step{.lr = group.lr,
                                .momentum = o.momentum,
                                .dampening = o.dampening,
                                .nesterov = o.nesterov,
                                .decay = decoupled ? 0 : group.weight_decay,
                                .shrink = decoupled ? 1 - group.weight_decay * schedule : 1};
    run_kernel(kernels::sgd_step, step, states, o.momentum != 0 ? "momentum_buffer" : nullptr,
               nullptr);
  };
}

Optimizer::Rule adamw_rule(const AdamWOptions& o) {
  for (const double beta : o.betas) detail::below_one("each of betas", beta);
  detail::not_negative("eps", o.eps);
  return [=](const ParameterGroup& group, const States& states) {
    const kernels::AdamStep step{.lr = group.lr,
                                 .beta1 = o.betas[0],
                                 .beta2 = o.betas[1],
                                 .eps = o.eps,
                                 .shrink = 1 - group.lr * group.weight_decay};
    run_kernel(kernels::adam_step, step, states, "exp_avg", "exp_avg_sq");
  };
}

}  // namespace

SGD::SGD(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, sgd_rule(options, false)) {}

DecoupledSGDW::DecoupledSGDW(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, sgd_rule(options, true)) {}

AdamW::AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, adamw_rule(options)) {}

}  // namespace stretto::optim
