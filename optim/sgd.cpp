#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

using detail::Decay;

Rule sgd_rule(const char* name, const SgdOptions& o, Decay decay) {
  check_fields(name, o);
  const kernels::SgdStep step{o.momentum, o.dampening, o.nesterov};
  if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
    fail<ValueError>("nesterov needs a momentum above 0 and no dampening; got {} and {}.",
                     o.momentum, o.dampening);
  return detail::fused_rule(name, step, decay, o.momentum != 0 ? "momentum_buffer" : nullptr);
}

}  // namespace

void fields(SgdOptions& o, Fields& list) {
  list.add("lr", o.lr, "the learning rate").at_least(0);
  list.add("momentum", o.momentum, "how much of the last direction to keep").at_least(0).below(1);
  list.add("dampening", o.dampening, "how much less a new gradient counts").at_least(0);
  list.add("weight_decay", o.weight_decay,
           "how fast the weights shrink, by the rule in the optimizer's summary")
      .at_least(0);
  list.add("nesterov", o.nesterov, "whether to look ahead along the momentum");
}

SGD::SGD(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay,
                sgd_rule("sgd", options, Decay::in_gradient)) {}

DecoupledSGDW::DecoupledSGDW(const std::vector<Parameter>& parameters, const SgdOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay,
                sgd_rule("decoupled_sgdw", options, Decay::times_schedule)) {}

}  // namespace stretto::optim
