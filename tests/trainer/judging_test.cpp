// The metrics that rank or find entities, the Judge, and keeping the best weights.

#include "tests/support/testing.h"
#include "trainer/judging/judge.h"

namespace stretto::testing {
namespace {

double score_with(const Handle<Metric>& metric, const Tensor& outputs, const Tensor& labels) {
  for (int64_t i = 0; i < outputs.size(0); i += 3)
    metric->update(outputs.slice(0, i, i + 3), {{"labels", labels.slice(0, i, i + 3)}});
  return metric->compute();
}

TEST_CASE("ROC-AUC and average precision follow their definitions, ties included") {
  manual_seed(3);
  for (int trial = 0; trial < 10; ++trial) {
    const Tensor scores = randint(0, 6, {30}).to(DType::f32);
    const Tensor labels = cat({tensor({0, 1}), randint(0, 2, {28})});
    const Tensor positive = scores[labels == 1].unsqueeze(1);
    const Tensor negative = scores[labels == 0];
    const Tensor logits = stack({zeros({30}), scores}, 1);
    CHECK(score_with(metrics::RocAuc(), logits, labels) ==
          doctest::Approx(mean((positive > negative) + 0.5 * (positive == negative)).item()));
    CHECK(score_with(metrics::AveragePrecision(), logits, labels) ==
          doctest::Approx(
              mean(sum(positive.t() >= positive, 1) / sum(scores >= positive, 1)).item()));
  }
}

TEST_CASE("entity F1 needs the type and all the words, and micro F1 counts every label") {
  const Tensor labels = tensor({1, -100, 2, 0, 1, 1, 2, 0, -100, -100}).view({2, 5});
  const Tensor guesses = tensor({1, 0, 2, 0, 0, 1, 0, 0, 1, 1}).view({2, 5});
  // Three entities and two guesses, of which one is right.
  CHECK(score_with(metrics::EntityF1({"O", "B-X", "I-X"}),
                   one_hot(guesses, 3).transpose(1, 2).to(DType::f32),
                   labels) == doctest::Approx(2.0 / 5));
  CHECK(score_with(metrics::MicroF1(), tensor({1.0, 1.0, -1.0, 1.0}).view({2, 2}),
                   tensor({1.0, 0.0, 0.0, 1.0}).view({2, 2})) == doctest::Approx(4.0 / 5));
}

TEST_CASE("a contrastive loss takes no copy of a match for a rival") {
  struct Lookup final : nn::Layer {
    Tensor forward(const Tensor& ids) override { return eye(4)[ids.select(1, 0)]; }
  };
  const Model model = contrastive_embedder(Lookup(), 2);
  const Tensor texts = tensor({0, 0, 1, 1, 2, 0}).view({3, 2});
  const Batch batch{
      {"inputs", texts.unsqueeze(2)}, {"lengths", ones({3, 2}, DType::i64)}, {"matches", texts}};
  const double expected = std::log(1 + std::exp(-2)) + std::log(1 + 2 * std::exp(-2)) + std::log(2);
  CHECK(model.loss(model.forward(model.module, batch), {}, batch).item() ==
        doctest::Approx(expected));
}

TEST_CASE("the Judge counts each sample once, and scores the commonest answer") {
  const Tensor logits = tensor({2.0, 0.0, 1.0, 0.0, 0.0, 3.0, 0.0, 1.0, 1.5, 0.0}).view({5, 2});
  const Handle<detail::Judge> judge = detail::Judge({"no", "yes"}, std::nullopt);
  Trainer trainer(
      {.model = classifier(nn::Sequential{nn::Identity()}),
       .eval = data::Loader(data::from_tensors(logits, tensor({0, 0, 0, 1, 1})), {.batch_size = 3}),
       .callbacks = {judge},
       .microbatch_size = 2});
  CHECK(trainer.eval().at("eval/roc_auc") == doctest::Approx(0.5));
  const detail::Assessment result =
      detail::Assessment::from_json(judge->latest.value_or(detail::Assessment()).to_json());
  CHECK(result.confusion == std::vector<std::vector<double>>{{2, 1}, {1, 1}});
  CHECK(result.baseline.at("accuracy") == doctest::Approx(0.6));
  CHECK(result.baseline.at("loss") == doctest::Approx(-0.6 * std::log(0.6) - 0.4 * std::log(0.4)));
  REQUIRE(result.mistakes.size() == 2);
  CHECK(result.mistakes[0].sample == 2);
  CHECK(result.mistakes[0].size == doctest::Approx(1 / (1 + std::exp(-3))));
  CHECK(result.mistakes[1].sample == 4);
}

// One weight climbs by 1 at each step, and evaluation wants it to be 3.
TrainerOptions overshooting_run(const std::string& folder) {
  const nn::Module net = nn::Linear(1, 1, {.bias = false, .stddev = 0});
  Model model = regressor(net);
  model.loss = [net, squares = model.loss](const Tensor& outputs, const Targets& targets,
                                           const Batch& batch) {
    return net.is_training() ? -sum(outputs) : squares(outputs, targets, batch);
  };
  const data::Loader one(data::from_tensors(ones({1, 1}), tensor({3.0})));
  return {.model = model,
          .train = one,
          .eval = one,
          .optimizer = optim::SGD(net.parameters(), {.lr = 1}),
          .callbacks = {callbacks::BestWeights()},
          .max_duration = 7_ba,
          .save_folder = folder,
          .autoresume = !folder.empty()};
}

double weight_after_fit(TrainerOptions options) {
  Trainer trainer(std::move(options));
  trainer.fit();
  return trainer.state().model.module.parameters()[0].item();
}

TEST_CASE("a run ends with its best weights, wherever it was paused") {
  CHECK(weight_after_fit(overshooting_run("")) == 3);
  for (const int64_t pause : {2, 3, 4, 7}) {
    const TemporaryFolder folder;
    TrainerOptions paused = overshooting_run(folder / "run");
    paused.callbacks.emplace_back(OnEvent(Event::batch_end, [=](State& state) {
      state.pause_requested = state.timestamp.batch == pause;
    }));
    weight_after_fit(std::move(paused));
    for (int again = 0; again < 2; ++again)
      CHECK(weight_after_fit(overshooting_run(folder / "run")) == 3);
    CHECK(load_safetensors(folder / "run/model.safetensors").at("weight").item() == 3);
    CHECK_FALSE(exists(folder / "run/best.safetensors"));
  }
}

TEST_CASE("the last weights are candidates too, and a second fit remembers the first's best") {
  TrainerOptions options = overshooting_run("");
  options.eval_interval = 2_ba;
  options.max_duration = 3_ba;
  Trainer trainer(options);
  trainer.fit();
  CHECK(options.model.module.parameters()[0].item() == 3);
  trainer.fit(3_ba);
  CHECK(options.model.module.parameters()[0].item() == 3);
  CHECK(trainer.state().eval_metrics.at("eval/loss") == 0);
}

}  // namespace
}  // namespace stretto::testing
