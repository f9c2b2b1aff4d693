#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

Rule lamb_rule(const LambOptions& o) {
  const auto [beta1, beta2] = check_fields("lamb", o).betas;
  const kernels::LambStep step{
      beta1,         beta2,       o.eps, o.max_grad_norm, o.bias_correction, o.grad_averaging,
      o.adam_w_mode, o.use_nvlamb};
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

void fields(LambOptions& o, Fields& list) {
  detail::add_adam_fields(o, list, "about the share of its norm by which a tensor moves in a step");
  list.add("weight_decay", o.weight_decay, "the share of each weight added to its update")
      .at_least(0);
  list.add("max_grad_norm", o.max_grad_norm,
           "the gradients' joint norm is cut to this; 0 leaves them")
      .at_least(0);
  list.add("bias_correction", o.bias_correction,
           "whether the moments are corrected for starting at zero");
  list.add("grad_averaging", o.grad_averaging,
           "if false, a gradient joins the first moment with weight 1");
  list.add("adam_w_mode", o.adam_w_mode, "if false, decay joins the gradient");
  list.add("use_nvlamb", o.use_nvlamb, "whether parameters without decay get the trust ratio too");
}

LAMB::LAMB(const std::vector<Parameter>& parameters, const LambOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, lamb_rule(options)) {}

}  // namespace stretto::optim
