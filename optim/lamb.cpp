#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

Rule lamb_rule(const LambOptions& o) {
  const auto [beta1, beta2] = detail::checked_betas(o.betas);
  const kernels::LambStep step{beta1,
                               beta2,
                               detail::not_negative("eps", o.eps),
                               detail::not_negative("max_grad_norm", o.max_grad_norm),
                               o.bias_correction,
                               o.grad_averaging,
                               o.adam_w_mode,
                               o.use_nvlamb};
  Rule rule = detail::fused_rule("lamb", step, detail::Decay::in_gradient, "exp_avg", "exp_avg_sq");
  // The kernel's own clipping then finds each process's part within the limit.
  rule.before_sharing = [limit = o.max_grad_norm](const std::vector<Update>& updates) {
    if (limit == 0) return;
    std::vector<Tensor> norms;
    for (const Update& update : updates)
      norms.push_back(norm(update.state.parameter.grad()).to(DType::f64));
    const Tensor scale = limit / clamp_min(norm(stack(norms)), limit);
    for (const Update& update : updates) update.state.parameter.grad().mul_(scale);
  };
  return rule;
}

}  // namespace

LAMB::LAMB(const std::vector<Parameter>& parameters, const LambOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, lamb_rule(options)) {}

}  // namespace stretto::optim
