// The optimizers that a recipe can name.
#include "stretto/optim/optimizers.h"

#include "recipes/entries/entries.h"

namespace stretto::recipe {
namespace {

using Parameters = std::vector<Parameter>;

struct MuonKeys {
  optim::MuonOptions muon;
  std::string match = "*";
  Setting others;
};

void fields(MuonKeys& o, Fields& list) {
  optim::fields(o.muon, list);
  list.add("match", o.match, "a pattern for the paths of the matrices that Muon takes");
  list.add("others", o.others, "another optimizer for the rest, instead of AdamW");
}

optim::Optimizer make_muon(MuonKeys o, const Parameters& parameters, const Catalogue& catalogue) {
  o.muon.matrices = optim::named(o.match);
  if (!o.others.is_null())
    o.muon.others = [others = o.others, &catalogue](const Parameters& rest) {
      return catalogue.optimizers.make(others, rest, catalogue);
    };
  return optim::Muon(parameters, o.muon);
}

struct LookaheadKeys {
  Setting base = Setting::scalar("adamw");
  optim::LookaheadOptions lookahead;
};

void fields(LookaheadKeys& o, Fields& list) {
  list.add("base", o.base, "the optimizer that takes the steps");
  optim::fields(o.lookahead, list);
}

optim::Optimizer make_lookahead(const LookaheadKeys& o, const Parameters& parameters,
                                const Catalogue& catalogue) {
  return optim::Lookahead(catalogue.optimizers.make(o.base, parameters, catalogue), o.lookahead);
}

}  // namespace

void add_optimizers(Catalogue& c) {
  using namespace optim;
  c.add_optimizer<SGD>("sgd",
                       "stochastic gradient descent, as in PyTorch: weight_decay times each weight "
                       "joins its gradient",
                       SgdOptions{.lr = 0.1});
  c.add_optimizer<DecoupledSGDW>(
      "decoupled_sgdw",
      "SGD as in Composer: a step at the full rate removes weight_decay of each weight",
      SgdOptions{.lr = 0.1});
  c.add_optimizer<Adam>("adam",
                        "Adam, as in PyTorch: weight_decay times each weight joins its gradient",
                        AdamOptions{.betas = {0.9, 0.999}, .weight_decay = 0});
  c.add_optimizer<AdamW>(
      "adamw", "AdamW, as in PyTorch: a step removes weight_decay times the rate of each weight",
      AdamOptions{.betas = {0.9, 0.999}, .weight_decay = 0.01});
  c.add_optimizer<DecoupledAdamW>(
      "decoupled_adamw",
      "Adam as in Composer: a step at the full rate removes weight_decay of each weight",
      AdamOptions{.betas = {0.9, 0.95}, .weight_decay = 1e-5});
  c.add_optimizer<RMSprop, RMSpropOptions>(
      "rmsprop", "the gradient over the root of its moving mean square, as in PyTorch");
  c.add_optimizer<Adagrad, AdagradOptions>(
      "adagrad", "the gradient over the root of all its squares so far, as in PyTorch");
  c.add_optimizer<LAMB, LambOptions>(
      "lamb", "Adam with a trust ratio for each tensor, for large batches, as in apex");
  c.add_optimizer<SparseAdam>("sparse_adam", "Adam on the rows of a table that a batch touched",
                              SparseAdamOptions(), /*is_sparse=*/true);
  c.add_optimizer<RowwiseSparseAdam>("rowwise_sparse_adam",
                                     "the same with one second moment for each row, as in Caffe2",
                                     RowwiseSparseAdamOptions(), /*is_sparse=*/true);
  c.add_optimizer(
      {{"muon", "momentum made orthogonal for matrices and filters, and AdamW for the rest",
        MuonKeys(), make_muon}});
  c.add_optimizer({{"lookahead", "slow weights that follow another optimizer's", LookaheadKeys(),
                    make_lookahead}});
}

}  // namespace stretto::recipe
