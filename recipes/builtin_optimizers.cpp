#include "recipes/catalogue.h"
#include "stretto/optim/optimizers.h"

namespace stretto::recipe {
namespace {

using Parameters = std::vector<Parameter>;

constexpr const char* kRateHelp = "the learning rate";
constexpr const char* kBetasHelp = "how slowly the two moments move";
constexpr const char* kEpsHelp = "added to the root of the second moment";
constexpr const char* kCoupledDecay = "the share of each weight added to its gradient";
constexpr const char* kDecayTimesRate =
    "times the rate, the share of each weight removed in a step";
constexpr const char* kDecoupledDecay =
    "the share of each weight removed in a step at the full rate";

std::array<double, 2> betas(const Setting& keys) {
  const std::vector<double> values = keys["betas"].reals();
  if (values.size() != 2) keys["betas"].refuse("two numbers, such as [0.9, 0.999]");
  return {values[0], values[1]};
}

optim::Optimizer with_groups(const optim::Optimizer& optimizer, const Setting& keys) {
  for (Setting group : keys["groups"].list()) {
    complete_keys(group, {{"match", kRequired, "a pattern for parameters' paths, such as '*.bias'"},
                          {"lr", "null", ""},
                          {"weight_decay", "null", ""}});
    group.naming_errors([&] {
      return optimizer.group(optim::named(group["match"].string()),
                             {group["lr"].optional_real(), group["weight_decay"].optional_real()});
    });
  }
  return keys["no_decay"].boolean() ? optimizer.no_decay() : optimizer;
}

// Adds the keys for parameter groups, which every optimizer with a rule of its own takes.
template <class Make>
OptimizerEntry entry(Description description, Make make, bool is_sparse = false) {
  description.keys.push_back(
      {"no_decay", "false", "whether biases and norms go without weight decay"});
  description.keys.push_back(
      {"groups", "[]",
       "parameters with their own settings: [{match: '*.bias', lr: 0.1, weight_decay: 0}]"});
  return {{description,
           [=](const Setting& keys, const Parameters& parameters, const Catalogue& catalogue) {
             if constexpr (std::is_invocable_v<Make, Setting, Parameters>)
               return with_groups(make(keys, parameters), keys);
             else return with_groups(make(keys, parameters, catalogue), keys);
           }},
          is_sparse};
}

template <class Sgd>
OptimizerEntry sgd_entry(const char* name, const char* summary, const char* decay_help) {
  return entry({name,
                summary,
                {{"lr", "0.1", kRateHelp},
                 {"momentum", "0", "how much of the last direction to keep"},
                 {"dampening", "0", "how much less a new gradient counts"},
                 {"weight_decay", "0", decay_help},
                 {"nesterov", "false", "whether to look ahead along the momentum"}}},
               [](const Setting& k, const Parameters& parameters) {
                 return Sgd(parameters,
                            {k["lr"].real(), k["momentum"].real(), k["dampening"].real(),
                             k["weight_decay"].real(), k["nesterov"].boolean()});
               });
}

template <class Adam>
OptimizerEntry adam_entry(const char* name, const char* summary, const char* usual_betas,
                          Key decay) {
  return entry({name,
                summary,
                {{"lr", "1e-3", kRateHelp},
                 {"betas", usual_betas, kBetasHelp},
                 {"eps", "1e-8", kEpsHelp},
                 decay,
                 {"amsgrad", "false", "whether to use the largest second moment so far"}}},
               [](const Setting& k, const Parameters& parameters) {
                 return Adam(parameters, {k["lr"].real(), betas(k), k["eps"].real(),
                                          k["weight_decay"].real(), k["amsgrad"].boolean()});
               });
}

OptimizerEntry lamb_entry() {
  return entry(
      {"lamb",
       "Adam with a trust ratio for each tensor, for large batches, as in apex",
       {{"lr", "1e-3", "about the share of its norm by which a tensor moves in a step"},
        {"betas", "[0.9, 0.999]", kBetasHelp},
        {"eps", "1e-6", kEpsHelp},
        {"weight_decay", "0.01", "the share of each weight added to its update"},
        {"max_grad_norm", "1", "the gradients' joint norm is cut to this; 0 leaves them"},
        {"bias_correction", "true", "whether the moments are corrected for starting at zero"},
        {"grad_averaging", "true", "if false, a gradient joins the first moment with weight 1"},
        {"adam_w_mode", "true", "if false, decay joins the gradient"},
        {"use_nvlamb", "false", "whether parameters without decay get the trust ratio too"}}},
      [](const Setting& k, const Parameters& parameters) {
        return optim::LAMB(
            parameters,
            {k["lr"].real(), betas(k), k["eps"].real(), k["weight_decay"].real(),
             k["max_grad_norm"].real(), k["bias_correction"].boolean(),
             k["grad_averaging"].boolean(), k["adam_w_mode"].boolean(), k["use_nvlamb"].boolean()});
      });
}

optim::Optimizer make_muon(const Setting& k, const Parameters& parameters,
                           const Catalogue& catalogue) {
  optim::MuonOptions options{k["lr"].real(),           k["momentum"].real(),
                             k["weight_decay"].real(), k["nesterov"].boolean(),
                             k["ns_steps"].integer(1), optim::named(k["match"].string())};
  options.adamw.lr = k["adamw_lr"].real();
  options.renormalize = k["renormalize"].boolean();
  if (!k["others"].is_null())
    options.others = [others = k["others"], &catalogue](const Parameters& rest) {
      return make(catalogue.optimizers, others, rest, catalogue);
    };
  return optim::Muon(parameters, options);
}

OptimizerEntry muon_entry() {
  return entry({"muon",
                "momentum made orthogonal for matrices and filters, and AdamW for the rest",
                {{"lr", "0.02", kRateHelp},
                 {"momentum", "0.95", "how much of the last direction to keep"},
                 {"weight_decay", "0", kDecayTimesRate},
                 {"nesterov", "true", "whether to look ahead along the momentum"},
                 {"ns_steps", "5", "Newton-Schulz iterations"},
                 {"renormalize", "false",
                  "whether each step first scales the rows to a mean square norm of 1"},
                 {"match", "'*'", "a pattern for the paths of the matrices that Muon takes"},
                 {"adamw_lr", "3e-4", "the rate of the rest"},
                 {"others", "null", "or another optimizer for the rest"}}},
               make_muon);
}

optim::Optimizer make_sparse_adam(const Setting& k, const Parameters& parameters) {
  return optim::SparseAdam(parameters, {k["lr"].real(), betas(k), k["eps"].real()});
}

optim::Optimizer make_rowwise_adam(const Setting& k, const Parameters& parameters) {
  using optim::Moment;
  return optim::RowwiseSparseAdam(
      parameters,
      {k["lr"].real(), betas(k), k["eps"].real(),
       k["first_moment"].choice<Moment>({{"row", Moment::row}, {"element", Moment::element}})});
}

optim::Optimizer make_lookahead(const Setting& k, const Parameters& parameters,
                                const Catalogue& catalogue) {
  return optim::Lookahead(make(catalogue.optimizers, k["base"], parameters, catalogue),
                          {k["k"].integer(1), k["alpha"].real()});
}

}  // namespace

std::vector<OptimizerEntry> builtin_optimizers() {
  const Key rate{"lr", "1e-3", kRateHelp};
  const Key usual_betas{"betas", "[0.9, 0.999]", kBetasHelp};
  return {
      sgd_entry<optim::SGD>("sgd", "stochastic gradient descent, as in PyTorch", kCoupledDecay),
      sgd_entry<optim::DecoupledSGDW>(
          "decoupled_sgdw", "SGD whose weight decay doesn't depend on the rate, as in Composer",
          kDecoupledDecay),
      adam_entry<optim::Adam>("adam", "Adam, as in PyTorch", "[0.9, 0.999]",
                              {"weight_decay", "0", kCoupledDecay}),
      adam_entry<optim::AdamW>("adamw", "Adam with decoupled weight decay, as in PyTorch",
                               "[0.9, 0.999]", {"weight_decay", "0.01", kDecayTimesRate}),
      adam_entry<optim::DecoupledAdamW>(
          "decoupled_adamw", "Adam whose weight decay doesn't depend on the rate, as in Composer",
          "[0.9, 0.95]", {"weight_decay", "1e-5", kDecoupledDecay}),
      lamb_entry(),
      entry({"sparse_adam",
             "Adam on the rows of a table that a batch touched",
             {rate, usual_betas, {"eps", "1e-8", kEpsHelp}}},
            make_sparse_adam, true),
      entry({"rowwise_sparse_adam",
             "the same with one second moment for each row, as in Caffe2",
             {rate,
              usual_betas,
              {"eps", "1e-5", kEpsHelp},
              {"first_moment", "row", "row, where all of a row moves by one amount, or element"}}},
            make_rowwise_adam, true),
      muon_entry(),
      {{{"lookahead",
         "slow weights that follow another optimizer's",
         {{"base", "adamw", "the optimizer that takes the steps"},
          {"k", "5", "its steps between two moves of the slow weights"},
          {"alpha", "0.8", "how far they move"}}},
        make_lookahead}},
  };
}

}  // namespace stretto::recipe
