#include <cstdlib>

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using Parameters = std::vector<Parameter>;
using MakeOptimizer =
    std::function<optim::Optimizer(const Parameters& dense, const Parameters& sparse)>;

// Three steps, of which each is tried with ever more allocations allowed until it succeeds.
NamedTensors after_steps(const MakeOptimizer& make, bool runs_short, int64_t& failures) {
  const auto allowed = std::make_shared<int64_t>(-1);
  const Override own(
      scope().allocator,
      Allocator({.allocate =
                     [allowed](int64_t bytes) {
                       return *allowed == 0 ? nullptr : (--*allowed, std::aligned_alloc(64, bytes));
                     },
                 .deallocate = [](void* memory, int64_t /*bytes*/) { std::free(memory); }}));
  scope().allocator.set_caching(false);
  const nn::Module table = nn::Embedding(5, 8, {.sparse = true});
  const nn::Module layers = nn::Sequential{nn::Linear(8, 8), nn::Linear(8, 40), nn::Linear(40, 3)};
  const nn::Module net = nn::initialize(nn::Sequential{table, layers}, 1);
  const optim::Optimizer optimizer = make(layers.parameters(), table.parameters());
  const auto backward = [&] {
    net.zero_grad();
    sum(square(net(tensor({0, 3, 3})))).backward();
  };
  for (int step = 0; step < 3; ++step) {
    const NamedTensors before = net.clone().state_dict();
    for (int64_t budget = runs_short ? 0 : -1;; ++budget, ++failures) {
      backward();
      try {
        const Override limited(*allowed, budget);
        optimizer.step(backward);
        break;
      } catch (const OutOfMemoryError&) {
        REQUIRE(same_tensors(net.state_dict(), before));
      }
    }
  }
  return net.state_dict();
}

TEST_CASE("every optimizer survives a failure at each of its allocations, with no weight changed") {
  using namespace optim;
  const std::vector<std::function<Optimizer(const Parameters&)>> rules = {
      [](const Parameters& p) { return SGD(p, {.lr = 0.01, .momentum = 0.9}); },
      [](const Parameters& p) { return DecoupledSGDW(p, {.lr = 0.01, .momentum = 0.9}); },
      [](const Parameters& p) { return Adam(p, {.amsgrad = true}); },
      [](const Parameters& p) { return AdamW(p); },
      [](const Parameters& p) { return DecoupledAdamW(p); },
      [](const Parameters& p) { return RMSprop(p, {.momentum = 0.9, .centered = true}); },
      [](const Parameters& p) { return Adagrad(p); },
      [](const Parameters& p) { return LAMB(p); },
      [](const Parameters& p) { return Muon(p, {.ns_steps = 2, .renormalize = true}); }};
  std::vector<MakeOptimizer> all;
  for (const auto& rule : rules) {
    all.emplace_back([=](const Parameters& dense, const Parameters& sparse) {
      return combine({SparseAdam(sparse), rule(dense)});
    });
    all.emplace_back([=](const Parameters& dense, const Parameters& sparse) {
      return combine({rule(dense), RowwiseSparseAdam(sparse)});
    });
  }
  all.emplace_back([first = all[0]](const Parameters& dense, const Parameters& sparse) {
    return Lookahead(first(dense, sparse), {.k = 2});
  });
  all.emplace_back([first = all[0]](const Parameters& dense, const Parameters& sparse) {
    return SAM(first(dense, sparse));
  });
  for (const MakeOptimizer& make : all) {
    CAPTURE(std::distance(std::as_const(all).data(), &make));
    int64_t failures = 0;
    CHECK(same_tensors(after_steps(make, true, failures), after_steps(make, false, failures)));
    CHECK(failures > 0);
  }
}

}  // namespace
}  // namespace stretto::testing
