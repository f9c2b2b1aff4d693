// RMSprop, and Adagrad, which never forgets.
#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

template <class Options>
void add_root_mean_square_fields(Options& o, Fields& list) {
  list.add("lr", o.lr, "the learning rate").at_least(0);
  list.add("eps", o.eps, "added to the root that divides the gradient").above(0);
  list.add("weight_decay", o.weight_decay, "so much of each weight joins its gradient").at_least(0);
}

Rule rmsprop_rule(const RMSpropOptions& o) {
  check_fields("rmsprop", o);
  const kernels::RootMeanSquareStep step{o.alpha, 1 - o.alpha, o.eps, o.momentum, o.centered};
  return detail::fused_rule("rmsprop", step, detail::Decay::in_gradient,
                            o.momentum != 0 ? "momentum_buffer" : nullptr, "square_avg",
                            o.centered ? "grad_avg" : nullptr);
}

Rule adagrad_rule(const AdagradOptions& o) {
  check_fields("adagrad", o);
  const kernels::RootMeanSquareStep step{.keep = 1,
                                         .intake = 1,
                                         .eps = o.eps,
                                         .lr_decay = o.lr_decay,
                                         .first_squares = o.initial_accumulator_value};
  return detail::fused_rule("adagrad", step, detail::Decay::in_gradient, nullptr, "sum");
}

}  // namespace

void fields(RMSpropOptions& o, Fields& list) {
  add_root_mean_square_fields(o, list);
  list.add("alpha", o.alpha, "how slowly the mean square moves").at_least(0).below(1);
  list.add("momentum", o.momentum, "how much of the last direction to keep").at_least(0).below(1);
  list.add("centered", o.centered, "whether to divide by the deviation instead");
}

void fields(AdagradOptions& o, Fields& list) {
  add_root_mean_square_fields(o, list);
  list.add("lr_decay", o.lr_decay, "the rate is divided by 1 plus this for each step so far")
      .at_least(0);
  list.add("initial_accumulator_value", o.initial_accumulator_value,
           "where the sum of squares starts")
      .at_least(0);
}

RMSprop::RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, rmsprop_rule(options)) {}

Adagrad::Adagrad(const std::vector<Parameter>& parameters, const AdagradOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, adagrad_rule(options)) {}

}  // namespace stretto::optim
