// Several outputs, losses and optimizers.
#include "tests/trainer/phased_runs.h"

namespace stretto::testing {
namespace {

// Calls `step(batch)` for the run's two epochs, with the Trainer's random state for each batch.
void for_each_batch_by_hand(const TrainerOptions& run,
                            const std::function<void(const Batch&)>& step) {
  int64_t number = 0;
  for (int64_t epoch = 0; epoch < 2; ++epoch) {
    const Override loader_seed(scope().random, {.seed = run.seed});
    for (const Batch& batch : run.train.epoch(epoch)) {
      const Override random(scope().random, {.seed = run.seed, .step = number++});
      step(batch);
    }
  }
}

TEST_CASE("a VAE follows a hand-written loop, and logs each term without its weight") {
  const TrainerOptions hand = vae_run();
  std::map<std::string, std::vector<double>> expected;
  for_each_batch_by_hand(hand, [&](const Batch& batch) {
    const NamedTensors outputs = vae_forward(hand.model.module, batch);
    const Tensor error = mean(outputs.at("error"));
    const Tensor kl = mean(sum(outputs.at("kl"), 1));
    const Tensor loss = error + 0.25 * kl;
    hand.optimizer.zero_grad();
    loss.backward();
    hand.optimizer.step();
    expected["train/loss"].push_back(loss.item());
    expected["train/loss/error"].push_back(error.item());
    expected["train/loss/kl"].push_back(kl.item());
  });
  const TrainerOptions run = vae_run();
  const InMemoryLogger log = logged(run);
  for (const auto& [name, values] : expected)
    CHECK(relative_error(tensor(log.series(name)), values) < 1e-5);
  CHECK(relative_error(flat_weights(run), flat_weights(hand)) < 1e-5);
}

TEST_CASE("a GAN follows a hand-written loop, under a schedule") {
  const TrainerOptions hand = gan_run();
  std::map<std::string, std::vector<double>> expected;
  for_each_batch_by_hand(hand, [&](const Batch& batch) {
    const double factor = 1 - static_cast<double>(scope().random.step) / 8;
    double total = 0;
    for (const Phase& phase : hand.phases) {
      const Override own(scope().random,
                         {.seed = mix_key(hand.seed, phase.name), .step = scope().random.step});
      const NamedTensors outputs = gan_forward(hand.model.module, batch);
      const Tensor loss = phase.name == "critic" ? mean(outputs.at("real") + outputs.at("fake"))
                                                 : mean(outputs.at("fooled"));
      hand.model.module.zero_grad();
      loss.backward();
      phase.optimizer.set_lr_factor(factor);
      phase.optimizer.step();
      total += expected["train/loss/" + phase.name].emplace_back(loss.item());
      if (phase.name == "critic")
        expected["train/loss/critic/real"].push_back(mean(outputs.at("real")).item());
    }
    expected["train/loss"].push_back(total);
    expected["lr/critic"].push_back(0.05 * factor);
    expected["lr/generator/group0"].push_back(0.01 * factor);
  });
  TrainerOptions run = gan_run();
  run.scheduler = optim::linear();
  run.callbacks = {callbacks::LRMonitor()};
  const InMemoryLogger log = logged(run);
  for (const auto& [name, values] : expected)
    CHECK(relative_error(tensor(log.series(name)), values) < 1e-5);
  CHECK(relative_error(flat_weights(run), flat_weights(hand)) < 1e-5);
}

TEST_CASE("a VAE and a GAN microbatch to the whole batch's result") {
  for (const auto make : {vae_run, gan_run}) {
    const TrainerOptions whole = make();
    const InMemoryLogger expected = logged(whole);
    for (const int64_t size : {int64_t{3}, kAutoMicrobatch}) {
      TrainerOptions run = make();
      run.microbatch_size = size;
      // Only the last phase runs out of memory, and the one before it must not be repeated.
      run.callbacks = {OnEvent(Event::after_backward, [](const State& state) {
        if (state.phase != "critic" && state.batch.size() > 3) throw OutOfMemoryError("no room.");
      })};
      const InMemoryLogger log = logged(run);
      for (const char* name : {"train/loss", "eval/loss"})
        CHECK(relative_error(tensor(log.series(name)), expected.series(name)) < 1e-5);
      CHECK(relative_error(flat_weights(run), flat_weights(whole)) < 1e-5);
    }
  }
}

TEST_CASE("a VAE and a GAN resume bit for bit, with microbatches, fp16, SAM, SWA and surgery") {
  for (const auto make : {vae_run, gan_run}) {
    const auto complete = [&] {
      TrainerOptions run = make();
      run.microbatch_size = 5;
      run.precision = Precision::amp_fp16;
      run.algorithms = {algorithms::SAM({.interval = 2}),
                        algorithms::SWA({.swa_start = 4_ba,
                                         .swa_end = 7_ba,
                                         .update_interval = 1_ba,
                                         .schedule_swa_lr = true,
                                         .swa_lr = 0.005}),
                        algorithms::Factorize({.min_features = 4, .latent_features = 2})};
      run.callbacks = {OnEvent(Event::init, [](State& state) { state.loss_scale.factor = 256; })};
      return run;
    };
    const TrainerOptions unbroken = complete();
    const InMemoryLogger expected = logged(unbroken);
    const TemporaryFolder folder;
    InMemoryLogger joined;
    for (const int64_t stop : {3, 5, 99}) {
      TrainerOptions run = complete();
      run.save_folder = folder / "run";
      run.autoresume = true;
      run.callbacks.emplace_back(pause_at(stop));
      for (const auto& record : logged(run).records) joined.records.push_back(record);
      if (stop == 99) CHECK(same_weights(run, unbroken));
    }
    REQUIRE(joined.records.size() == expected.records.size());
    for (std::size_t i = 0; i < joined.records.size(); ++i)
      CHECK(joined.records[i].values == expected.records[i].values);

    // Each optimizer has followed the surgery, and has taken every step.
    CHECK(!unbroken.model.module.layer().surgeries.empty());
    std::size_t trained = 0;
    for (const auto& [name, optimizer] : State(unbroken).optimizers()) {
      CHECK(optimizer.step_count() == 8);
      for (const optim::ParameterGroup& group : optimizer.groups()) {
        for (const optim::ParameterState& part : group.states) trained += part.step == 8 ? 1 : 0;
      }
    }
    CHECK(trained == unbroken.model.module.parameters().size());
  }
}

TEST_CASE("only the running phase's parameters get gradients, and callbacks see its optimizer") {
  TrainerOptions run = gan_run();
  run.max_duration = 1_ba;
  run.algorithms = {algorithms::SAM()};
  std::vector<std::string> seen;
  const OnEvent look(Event::after_train_batch, [&](const State& state) {
    seen.push_back(state.phase + " " + state.optimizer.groups()[0].rule->name);
    for (const Parameter& parameter : state.model.module.parameters())
      CHECK(parameter.grad().defined() ==
            parameter.path().starts_with(state.phase == "critic" ? "1." : "0."));
    CHECK(state.named_outputs.at("fake").shape() == Shape{8, 1});
  });
  run.callbacks = {look, callbacks::GradientNormMonitor()};
  const InMemoryLogger log = logged(run);
  CHECK(join(seen) == "critic sgd, critic sgd, generator adam, generator adam");
  CHECK(log.series("gradient_norm/critic").at(0) > 0);

  run.callbacks = {OnEvent(Event::after_loss, [](State& state) { state.loss = state.loss * NAN; }),
                   callbacks::NaNMonitor()};
  CHECK_ERROR(logged(run), Error, "before its phase 'critic' changed anything");
  for (const Parameter& parameter : run.model.module.parameters()) CHECK(parameter.requires_grad());
}

TEST_CASE("an fp16 overflow skips only its own phase, and halves the scale once") {
  TrainerOptions run = gan_run();
  run.precision = Precision::amp_fp16;
  run.phases[0].losses[0].weight = 1e9;
  Trainer trainer(run);
  trainer.state().loss_scale = {64, 7};
  trainer.fit(1_ba);
  CHECK(run.phases[0].optimizer.step_count() == 0);
  CHECK(run.phases[1].optimizer.step_count() == 1);
  CHECK(trainer.state().loss_scale.factor == 32);
}

TEST_CASE("evaluation divides each term by its own count, and metrics see the main output") {
  const auto with_square = [](const nn::Module& /*net*/, const Batch& batch) {
    return NamedTensors{{kMainOutput, batch["inputs"]}, {"square", square(batch["inputs"])}};
  };
  LossTerm squares = total_of("square", 0.5);
  squares.count = [](const Batch& batch) { return 2 * batch.size(); };
  Trainer trainer({.model = regressor(nn::Identity()),
                   .phases = {{"first", with_square, {squares}},
                              {"second", with_square, {{"mse", 3}, total_of("square")}}}});
  const Scalars scores = trainer.eval(
      data::Loader(data::from_tensors(tensor({1.0, 2.0, 5.0}), ones({3})), {.batch_size = 2}));
  const Scalars expected{{"eval/loss/first/square", 30.0 / 6},
                         {"eval/loss/first", 2.5},
                         {"eval/loss/second/mse", 17.0 / 3},
                         {"eval/loss/second/square", 10},
                         {"eval/loss/second", 27},
                         {"eval/loss", 29.5},
                         {"eval/mae", 5.0 / 3},
                         {"eval/rmse", std::sqrt(17.0 / 3)}};
  CHECK(scores.size() == expected.size());
  for (const auto& [name, value] : expected) CHECK(scores.at(name) == doctest::Approx(value));
}

TEST_CASE("a metric of the loss follows the model's own term, without its weight or the others") {
  const auto with_square = [](const nn::Module& /*net*/, const Batch& batch) {
    return NamedTensors{{kMainOutput, batch["inputs"]}, {"square", square(batch["inputs"])}};
  };
  Model model = regressor(nn::Identity());
  model.loss_metrics["twice"] = [](double loss) { return 2 * loss; };
  Trainer trainer(
      {.model = model, .phases = {{"", with_square, {{"mse", 3}, total_of("square")}}}});
  const Scalars scores =
      trainer.eval(data::Loader(data::from_tensors(tensor({1.0, 2.0, 5.0}), ones({3}))));
  CHECK(scores.at("eval/twice") == doctest::Approx(2 * 17.0 / 3));
}

TEST_CASE("a stopper can watch a loss term, of which less is better") {
  TrainerOptions run = vae_run();
  run.callbacks = {callbacks::ThresholdStopper({"eval/loss/kl", 1e6})};
  CHECK(logged(run).series("train/loss").size() == 4);
}

TEST_CASE("a phase that leaves everything out is the run without phases") {
  const TrainerOptions plain = stateful_run();
  TrainerOptions phased = stateful_run();
  phased.phases = {Phase()};
  CHECK(logged(plain).series("train/loss") == logged(phased).series("train/loss"));
  CHECK(same_weights(plain, phased));
}

TEST_CASE("callbacks may replace the loss, the outputs and the optimizer inside a batch") {
  TrainerOptions run = small_run();
  run.max_duration = 1_ba;
  const optim::Optimizer other = optim::SGD(run.model.module.parameters(), {.lr = 0.1});
  run.callbacks = {
      OnEvent(Event::after_forward,
              [](State& state) {
                state.outputs = state.outputs * 0 + 3;
                state.model.loss = [](const Tensor& y, const auto&...) { return sum(y); };
              }),
      OnEvent(Event::after_train_batch, [&](State& state) { state.optimizer = other; })};
  CHECK(logged(run).series("train/loss") == std::vector{6.0});
  CHECK(Shape{run.optimizer.step_count(), other.step_count()} == Shape{0, 1});
}

TEST_CASE("phases that are incomplete, ambiguous or in conflict are refused by name") {
  const auto refused = [](const char* message, const std::function<void(TrainerOptions&)>& spoil) {
    TrainerOptions run = gan_run();
    spoil(run);
    CHECK_ERROR(logged(run), InputError, message);
  };
  using Run = TrainerOptions;
  refused("phases each need a name of their own", [](Run& r) { r.phases[1].name = "critic"; });
  refused("loss terms each need a name", [](Run& r) { r.phases[0].losses[1].name = ""; });
  refused("can't contain '/'; got 'a/b'", [](Run& r) { r.phases[0].name = "a/b"; });
  refused("'real' must be finite", [](Run& r) { r.phases[0].losses[0].weight = NAN; });
  refused("needs a module and a loss", [](Run& r) { r.phases[1].losses.clear(); });
  refused("no phase uses the model's `loss`", [](Run& r) { r.model = regressor(r.model.module); });
  refused("'generator' needs an optimizer", [](Run& r) { r.phases[1].optimizer = {}; });
  refused("leave out the Trainer's", [](Run& r) { r.optimizer = r.phases[0].optimizer; });
  refused("'generator' has nothing to train",
          [](Run& r) { r.model.module.submodule("0").requires_grad_(false); });
  refused("but the phase 'generator' gives: fake, fooled, real",
          [](Run& r) { r.model.metrics = {metrics::MAE()}; });
  refused("'typo' asked for something missing",
          [](Run& r) { r.phases[0].losses[0] = total_of("typo"); });
  refused("the loss term 'real' must be one number", [](Run& r) {
    r.phases[0].losses[0].sum = [](const NamedTensors& y, const auto&...) { return y.at("real"); };
  });
  refused("phases need the strategy all_reduce",
          [](Run& r) { r.parallel.strategy = parallel::Strategy::gossip; });
  refused("selective_backprop ranks samples",
          [](Run& r) { r.algorithms = {algorithms::SelectiveBackprop()}; });
  refused("was trained by nothing", [](Run& r) {
    r.load_bytes = Trainer(r).checkpoint_bytes();
    r.phases[0].name = "renamed";
  });
}

}  // namespace
}  // namespace stretto::testing
