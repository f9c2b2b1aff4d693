#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

using detail::Decay;

Rule adam_rule(const char* name, const AdamOptions& o, double usual_beta2, Decay decay) {
  const auto [beta1, beta2] = check_fields(name, o).betas.value_or(std::array{0.9, usual_beta2});
  const kernels::AdamStep step{beta1, beta2, o.eps, o.amsgrad};
  return detail::fused_rule(name, step, decay, "exp_avg", "exp_avg_sq",
                            o.amsgrad ? "max_exp_avg_sq" : nullptr);
}

}  // namespace

void fields(AdamOptions& o, Fields& list) {
  detail::add_adam_fields(o, list);
  list.add("weight_decay", o.weight_decay,
           "how fast the weights shrink, by the rule in the optimizer's summary")
      .at_least(0);
  list.add("amsgrad", o.amsgrad, "whether to use the largest second moment so far");
}

Adam::Adam(const std::vector<Parameter>& parameters, const AdamOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay.value_or(0),
                adam_rule("adam", options, 0.999, Decay::in_gradient)) {}

AdamW::AdamW(const std::vector<Parameter>& parameters, const AdamOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay.value_or(0.01),
                adam_rule("adamw", options, 0.999, Decay::times_rate)) {}

DecoupledAdamW::DecoupledAdamW(const std::vector<Parameter>& parameters, const AdamOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay.value_or(1e-5),
                adam_rule("decoupled_adamw", options, 0.95, Decay::times_schedule)) {}

}  // namespace stretto::optim
