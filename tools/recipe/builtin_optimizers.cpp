#include "tools/recipe/catalogue.h"

namespace stretto::recipe {
namespace {

template <class Sgd>
OptimizerEntry sgd_entry(const char* name, const char* summary, const char* decay_help) {
  return {{name,
           summary,
           {{"lr", "0.1", "the learning rate"},
            {"momentum", "0", "how much of the last direction to keep"},
            {"dampening", "0", "how much less a new gradient counts"},
            {"weight_decay", "0", decay_help},
            {"nesterov", "false", "whether to look ahead along the momentum"}}},
          [](const Setting& keys, const std::vector<Parameter>& parameters) -> optim::Optimizer {
            return Sgd(parameters,
                       {keys["lr"].real(), keys["momentum"].real(), keys["dampening"].real(),
                        keys["weight_decay"].real(), keys["nesterov"].boolean()});
          }};
}

optim::Optimizer make_adamw(const Setting& keys, const std::vector<Parameter>& parameters) {
  const std::vector<double> betas = keys["betas"].reals();
  if (betas.size() != 2) keys["betas"].refuse("two numbers, such as [0.9, 0.999]");
  return optim::AdamW(
      parameters,
      {keys["lr"].real(), {betas[0], betas[1]}, keys["eps"].real(), keys["weight_decay"].real()});
}

}  // namespace

std::vector<OptimizerEntry> builtin_optimizers() {
  return {
      sgd_entry<optim::SGD>("sgd", "stochastic gradient descent, as in PyTorch",
                            "the share of each weight added to its gradient"),
      sgd_entry<optim::DecoupledSGDW>(
          "decoupled_sgdw", "SGD whose weight decay doesn't depend on the rate, as in Composer",
          "the share of each weight removed in a step at the full rate"),
      {{"adamw",
        "Adam with decoupled weight decay, as in PyTorch",
        {{"lr", "1e-3", "the learning rate"},
         {"betas", "[0.9, 0.999]", "how slowly the two moments move"},
         {"eps", "1e-8", "added to the root of the second moment"},
         {"weight_decay", "0.01", "times the rate, the share of each weight removed in a step"}}},
       make_adamw},
  };
}

}  // namespace stretto::recipe
