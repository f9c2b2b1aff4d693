#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

TEST_CASE("the Trainer learns, and repeats bit for bit from a seed") {
  const auto losses = [](std::uint64_t seed) {
    TrainerOptions options = small_run(0.1);
    options.max_duration = 15_ep;
    options.seed = seed;
    const InMemoryLogger log = logged(options);
    CHECK(log.series("eval/accuracy").back() > 0.9);
    return tensor(log.series("train/loss"));
  };
  CHECK(equal(losses(1), losses(1)));
  CHECK(!equal(losses(1), losses(2)));
}

TEST_CASE("events come in Composer's order") {
  struct Recorder : Callback {
    std::vector<std::string> events;
    void on(Event event, State& /*state*/) override { events.push_back(to_string(event)); }
  };
  const Handle<Recorder> recorder = Recorder();
  TrainerOptions options = small_run();
  options.callbacks = {recorder};
  options.train_subset_num_batches = 1;
  logged(options);
  CHECK(join(recorder->events, " ") ==
        "init before_load after_load fit_start epoch_start before_dataloader after_dataloader "
        "batch_start "
        "before_train_batch before_forward after_forward before_loss after_loss "
        "before_backward after_backward after_train_batch batch_end batch_checkpoint epoch_end "
        "eval_before_all eval_start eval_batch_start eval_before_forward "
        "eval_after_forward eval_batch_end eval_end eval_after_all epoch_checkpoint fit_end");
}

TEST_CASE("algorithms nest around callbacks, and can change the loss") {
  std::string order;
  TrainerOptions options = small_run();
  options.max_duration = 1_ba;
  for (const Event event : {Event::init, Event::before_loss, Event::after_loss}) {
    for (const char name : {'a', 'b'})
      options.algorithms.emplace_back(
          OnEvent(event, [&order, name](State& /*state*/) { order += name; }));
    options.callbacks.emplace_back(OnEvent(event, [&](State& /*state*/) { order += 'C'; }));
  }
  options.algorithms.emplace_back(
      OnEvent(Event::after_loss, [](State& state) { state.loss = state.loss * 0; }));
  const NamedTensors before = options.model.module.clone().state_dict();
  logged(options);
  CHECK(order == "CababCbaC");
  CHECK(same_tensors(options.model.module.state_dict(), before));
}

TEST_CASE("each unit of time ends the run and spaces the evaluations") {
  const auto evaluated_at = [](Time max_duration, Time interval) {
    TrainerOptions options = small_run();
    options.max_duration = max_duration;
    options.eval_interval = interval;
    std::vector<std::string> batches;
    for (const auto& [timestamp, values] : logged(options).records) {
      if (values.contains("eval/loss")) batches.push_back(std::to_string(timestamp.batch));
    }
    return join(batches, " ");
  };
  CHECK(evaluated_at(2_ep, 1_ep) == "4 8");
  CHECK(evaluated_at(7_ba, 3_ba) == "3 6 7");
  CHECK(evaluated_at(39_sp, 1_ep) == "4 6");
  CHECK(evaluated_at(3_ep, 0.4_dur) == "5 10 12");
  CHECK(evaluated_at(1_ep, 15_sp) == "2 4");
  CHECK(evaluated_at(1e-9_sec, 1_ep) == "1");
  CHECK(evaluated_at(1_ep, 0_ep).empty());
  CHECK_ERROR(evaluated_at(9_tok, 1_ep), ValueError, "tokens");
  CHECK_ERROR(evaluated_at(1_dur, 1_ep), ValueError, "fraction of itself");
  CHECK_ERROR(evaluated_at(0_ep, 1_ep), ValueError, "nothing to train");
}

TEST_CASE("fit can stop early and go on, as if it had never stopped") {
  TrainerOptions unbroken = small_run(0.2);
  unbroken.max_duration = 10_ba;
  logged(unbroken);
  TrainerOptions options = small_run(0.2);
  options.callbacks = {OnEvent(
      Event::batch_end, [](State& state) { state.stop_requested = state.timestamp.batch == 3; })};
  Trainer trainer(options);
  trainer.fit();
  CHECK(trainer.state().timestamp.batch == 3);
  trainer.fit(7_ba);
  CHECK(same_tensors(options.model.module.state_dict(), unbroken.model.module.state_dict()));
}

TEST_CASE("batch k uses and logs the rate of k batches done") {
  TrainerOptions options = small_run();
  options.scheduler = optim::constant_with_warmup(4_ba);
  options.max_duration = 5_ba;
  CHECK(relative_error(tensor(logged(options).series("lr")), {0, 0.025, 0.05, 0.075, 0.1}) < 1e-12);
}

TEST_CASE("microbatches change neither gradient nor dropout, even with ignored labels") {
  const auto losses = [](int64_t microbatch_size) {
    TrainerOptions options = small_run(0.3);
    const Batch all = points(8).get({0, 1, 2, 3, 4, 5, 6, 7});
    all["labels"].slice(0, 0, 3).fill_(kIgnoreIndex);
    options.train = data::Loader(data::from_tensors(all), {.batch_size = 8});
    options.max_duration = 5_ba;
    options.microbatch_size = microbatch_size;
    return tensor(logged(options).series("train/loss"));
  };
  CHECK(all(isfinite(losses(3))).item<bool>());
  CHECK(relative_error(losses(3), losses(0)) < 1e-6);
}

TEST_CASE("a short last batch weighs no more than its samples") {
  const data::Dataset samples =
      data::from_tensors(sqrt(tensor({1.0, 1.0, 1.0, 1.0, 6.0})).unsqueeze(1), zeros({5}));
  const Scalars scores = Trainer({.model = regressor(nn::Identity())})
                             .eval({{"four", data::Loader(samples, {.batch_size = 4})},
                                    {"one", data::Loader(samples, {.batch_size = 1})}});
  CHECK(scores.at("four/loss") == doctest::Approx(2));
  CHECK(scores.at("one/loss") == doctest::Approx(2));
}

TEST_CASE("accuracy leaves out ignored labels, and never credits NaN") {
  metrics::Accuracy accuracy;
  accuracy.update(tensor({1.0F, 0.0F, 1.0F, 0.0F, 1.0F, 0.0F, NAN, NAN}).view({4, 2}),
                  {{"labels", tensor({0, 1, -100, 0})}});
  accuracy.update(tensor({0.0, 1.0}).view({1, 2}), {{"labels", tensor({0.2, 0.8}).view({1, 2})}});
  CHECK(accuracy.compute() == 0.5);
}

TEST_CASE("a step that fails changes nothing, and evaluation leaves the modes as they were") {
  const nn::Module net = nn::Sequential{nn::BatchNorm(4), nn::Dropout(), nn::Linear(4, 2)};
  const NamedTensors before = net.clone().state_dict();
  // The second microbatch has one sample, which batch norm refuses.
  Trainer trainer({.model = classifier(net),
                   .train = data::Loader(points(5), {.batch_size = 5}),
                   .microbatch_size = 4});
  CHECK_ERROR(trainer.fit(), ShapeError, "more than one value");
  net.submodule("1").eval();
  trainer.eval(data::Loader(points(5)));
  CHECK(same_tensors(net.state_dict(), before));
  CHECK((net.submodule("0").is_training() && !net.submodule("1").is_training()));
  trainer.state().microbatch_size = 0;
  trainer.fit();
  CHECK(!equal(net.state_dict().at("0.running_mean"), before.at("0.running_mean")));
}

TEST_CASE("the progress bar shows loss, throughput and time left, in either style") {
  for (const bool redraw : {false, true}) {
    std::string shown;
    TrainerOptions options = small_run();
    options.loggers = {ProgressBar({[&](const std::string& text) { shown += text; }, redraw})};
    logged(options);
    for (const char* part :
         {"100%", "batch 4  loss ", "samples/s", "0:00 left", "epoch 1, batch 4:  eval/accuracy "})
      CHECK_MESSAGE(contains(shown, part), shown);
    CHECK(contains(shown, "\r") == redraw);
    CHECK(shown.ends_with('\n'));
  }
}

}  // namespace
}  // namespace stretto::testing
