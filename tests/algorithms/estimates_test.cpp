// The methods that estimate something, against the exact value: sampled softmax, and batch norm's
// statistics.
#include "tests/algorithms/method_runs.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("methods");

TEST_CASE("sampled classes hold every label, and estimate a softmax's denominator without bias") {
  manual_seed(1);
  const Tensor counts = floor(1000 / square(arange(1.0, 301.0)));
  const Tensor terms = exp(randn({300}));
  const Tensor labels = tensor(std::vector<int64_t>{7, 299, 7, 0});
  constexpr int kDraws = 2000;
  double total = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const auto [classes, log_weights, places] =
        functional::sample_classes(labels, counts, {.samples = 40});
    REQUIRE(std::abs(classes.numel() - 43) <= 1);
    REQUIRE(equal(classes[places[labels]], labels));
    REQUIRE(max(abs(log_weights[places[labels]])).item() == 0);
    total += sum(terms[classes] * exp(log_weights)).item();
  }
  CHECK(total / kDraws == doctest::Approx(sum(terms).item()).epsilon(0.01));
  CHECK_ERROR(functional::sample_classes(labels, counts.slice(0, 0, 9)), IndexError, "299");
  CHECK_ERROR(functional::sample_classes(labels, -counts), ValueError, "negative");
}

TEST_CASE("with as many samples as classes, the loss and its gradients are the exact ones") {
  manual_seed(2);
  const Tensor x = randn({5, 4}).requires_grad_();
  const Tensor weight = randn({11, 4}).requires_grad_();
  const Tensor bias = randn({11}).requires_grad_();
  const Tensor labels = randint(0, 11, {5});
  const Tensor loss = functional::sampled_cross_entropy(
      x, weight, bias, labels, functional::sample_classes(labels, square(arange(11.0)), {11}));
  const Tensor exact =
      cross_entropy(linear(x, weight, bias), labels, {.reduction = Reduction::sum});
  CHECK(loss.item() == doctest::Approx(exact.item()));
  const std::vector<Tensor> expected = grad(exact, {x, weight, bias});
  const std::vector<Tensor> actual = grad(loss, {x, weight, bias});
  for (std::size_t i = 0; i < 3; ++i) CHECK(relative_error(actual[i], expected[i]) < 1e-5);
}

TEST_CASE("sampled softmax leaves evaluation exact, and refuses a classifier") {
  const Method method{"sampled_softmax", "samples: 1"};
  CHECK(Trainer(method_run(Problem::gpt2, {method})).eval().at("eval/loss") ==
        Trainer(method_run(Problem::gpt2, {})).eval().at("eval/loss"));
  CHECK_ERROR(Trainer(method_run(Problem::bert, {method})), ValueError, "needs a language model");
}

// The norm comes after a dropout, which must be off while its statistics are taken.
struct NormProblem {
  Tensor inputs = randn({40, 3}) * 2 + 5;
  nn::Module net =
      nn::Sequential{nn::Linear(3, 4), nn::Dropout(0.5), nn::BatchNorm(4), nn::Linear(4, 2)};
  data::Loader loader{data::from_tensors(inputs, randint(0, 2, {40})), {.batch_size = 10}};

  void check_statistics(const NamedTensors& weights, int64_t batches) const {
    const Tensor hidden =
        linear(inputs.slice(0, 0, 10 * batches), weights.at("0.weight"), weights.at("0.bias"))
            .view({batches, 10, 4});
    const Tensor variances = sum(square(hidden - mean(hidden, 1, true)), 1) / 9;
    CHECK(relative_error(weights.at("2.running_mean"), mean(hidden.flatten(0, 1), 0)) < 1e-5);
    CHECK(relative_error(weights.at("2.running_var"), mean(variances, 0)) < 1e-5);
  }
};

TEST_CASE("recomputed statistics are the mean of the batches', and nothing else changes") {
  manual_seed(3);
  const NormProblem problem;
  CHECK(functional::recompute_batch_norm(problem.net, problem.loader, {.samples = 21}) == 1);
  problem.check_statistics(problem.net.state_dict(), 3);
  CHECK(problem.net.submodule("1").is_training());
  CHECK(problem.net.submodule("2").as<nn::BatchNorm>()->options.momentum == 0.1);
  problem.net.submodule("2").as<nn::BatchNorm>()->options.frozen = true;
  CHECK(functional::recompute_batch_norm(problem.net, problem.loader) == 0);
}

TEST_CASE("each evaluation, and a run's end, has the statistics of the weights that are scored") {
  for (const bool averages : {false, true}) {
    for (const Time interval : {3_ba, 1_ep, 0_ep}) {
      manual_seed(4);
      const NormProblem problem;
      int evaluations = 0;
      TrainerOptions options{.model = classifier(problem.net),
                             .train = problem.loader,
                             .eval = problem.loader,
                             .optimizer = optim::SGD(problem.net.parameters(), {.lr = 0.5}),
                             .algorithms = {algorithms::RecomputeBatchNorm()},
                             .callbacks = {OnEvent(Event::eval_start,
                                                   [&](State& /*state*/) {
                                                     problem.check_statistics(
                                                         problem.net.state_dict(), 4);
                                                     ++evaluations;
                                                   })},
                             .max_duration = 7_ba,
                             .eval_interval = interval};
      if (averages) options.algorithms.emplace_back(algorithms::EMA({.smoothing = 0.5}));
      Trainer trainer(options);
      trainer.fit();
      CHECK((evaluations > 1) == (interval.value > 0));
      problem.check_statistics(
          averages ? trainer.state().averaged_weights : problem.net.state_dict(), 4);
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
