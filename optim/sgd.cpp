#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

using detail::Decay;

Rule sgd_rule(const char* name, const SgdOptions& o, Decay decay) {
  const kernels::SgdStep step{detail::below_one("momentum", o.momentum),
                              detail::not_negative("dampening", o.dampening), o.nesterov};
  if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
    fail<ValueError>("nesterov needs a momentum above 0 and no dampening; got {} and {}.",
                     o.momentum, o.dampening);
  return detail::fused_rule(name, step, decay, o.momentum != 0 ? "momentum_buffer" : nullptr);
}

}  // namespace

SGD::SGD(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay,
                sgd_rule("sgd", options, Decay::in_gradient)) {}

DecoupledSGDW::DecoupledSGDW(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay,
                sgd_rule("decoupled_sgdw", options, Decay::times_schedule)) {}

}  // namespace stretto::optim
