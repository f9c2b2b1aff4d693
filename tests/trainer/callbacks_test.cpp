#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

// Trains with a made-up "eval/score" that takes these values, one for each epoch.
int64_t epochs_until_stopped(const Handle<Callback>& stopper, const std::vector<double>& scores,
                             const std::string& folder = "", int64_t pause_epoch = -1) {
  const auto epoch = std::make_shared<int64_t>();
  TrainerOptions options = small_run();
  options.model.metrics = {
      metrics::Mean("score", [=](const Tensor& /*outputs*/, const Batch& /*batch*/) {
        return full({1}, scores.at(*epoch), DType::f64);
      })};
  options.callbacks = {
      stopper,
      OnEvent(Event::epoch_start, [=](const State& state) { *epoch = state.timestamp.epoch; }),
      OnEvent(Event::epoch_end,
              [=](State& state) { state.pause_requested = state.timestamp.epoch == pause_epoch; })};
  options.max_duration = {static_cast<double>(scores.size()), TimeUnit::epoch};
  options.save_folder = folder;
  options.autoresume = !folder.empty();
  return logged(options).records.back().timestamp.epoch;
}

TEST_CASE("the early stopper waits out its patience, and remembers its best across a resume") {
  using callbacks::EarlyStopper;
  const std::vector<double> scores{1, 3, 3.05, 2, 2, 2, 9, 9};
  CHECK(epochs_until_stopped(EarlyStopper({.monitor = "eval/score"}), scores) == 5);
  CHECK(epochs_until_stopped(EarlyStopper({.monitor = "eval/score", .min_delta = 0.1}), scores) ==
        4);
  CHECK(epochs_until_stopped(
            EarlyStopper({.monitor = "eval/score", .patience = 9_ba, .lower_is_better = true}),
            scores) == 4);
  CHECK_ERROR(epochs_until_stopped(EarlyStopper({.monitor = "eval/scor"}), scores), ValueError,
              "This run has: train/loss, train/score, eval/loss");
  const TemporaryFolder folder;
  CHECK(epochs_until_stopped(EarlyStopper({.monitor = "eval/score"}), scores, folder.path(), 3) ==
        3);
  CHECK(epochs_until_stopped(EarlyStopper({.monitor = "eval/score"}), scores, folder.path()) == 5);
}

TEST_CASE("the threshold stopper stops strictly past its threshold") {
  using callbacks::ThresholdStopper;
  CHECK(epochs_until_stopped(ThresholdStopper({"eval/score", 2}), {1, 2, 3, 4}) == 3);
  CHECK(epochs_until_stopped(ThresholdStopper({"train/score", 1.5, true}), {1, 2, 3, 4}) == 1);
  CHECK(epochs_until_stopped(ThresholdStopper({"eval/loss", 99}), {1, 2, 3, 4}) == 1);
}

TEST_CASE("an infinite loss fails the run before it changes anything") {
  TrainerOptions options = stateful_run();
  options.algorithms = {
      OnEvent(Event::after_loss, [](State& state) { state.loss = state.loss + INFINITY; })};
  options.callbacks = {callbacks::NaNMonitor()};
  CHECK_ERROR(logged(options), Error, "the loss is inf in batch 1");
  CHECK(same_weights(options, stateful_run()));
}

TEST_CASE("the monitors log what they name") {
  TrainerOptions options = small_run();
  options.optimizer.group(optim::named("*.bias"), {.lr = 0.5});
  options.callbacks = {callbacks::SpeedMonitor(2), callbacks::LRMonitor(),
                       callbacks::MemoryMonitor(), callbacks::GradientNormMonitor()};
  const InMemoryLogger log = logged(options);
  CHECK(relative_error(tensor(log.series("lr/group1")), {0.5, 0.5, 0.5, 0.5}) == 0);
  CHECK(log.series("throughput/samples_per_sec").size() == 3);
  CHECK(log.series("throughput/samples_per_sec")[0] * log.records[1].timestamp.train_seconds ==
        doctest::Approx(16));
  CHECK(log.series("memory/reserved_mb")[0] >= log.series("memory/allocated_mb")[0]);
  double squares = 0;
  for (const Parameter& parameter : options.model.module.parameters())
    squares += sum(square(parameter.grad())).item();
  CHECK(log.series("gradient_norm").back() == doctest::Approx(std::sqrt(squares)));
}

TEST_CASE("iterations and predictions have their events, and an algorithm can ask for its place") {
  struct Named : Algorithm {
    std::vector<std::string>* heard;
    int rank;
    Named(std::vector<std::string>* list, int wanted) : heard(list), rank(wanted) {}
    int place() const override { return rank; }
    void on(Event event, State& /*state*/) override {
      const std::string text = to_string(event);
      if (event == Event::fit_start) heard->push_back(std::to_string(rank));
      if (rank == 0 && (text.starts_with("iteration") || text.starts_with("predict") ||
                        event == Event::epoch_end))
        heard->push_back(text);
    }
  };
  std::vector<std::string> heard;
  TrainerOptions options = small_run();
  options.algorithms = {Named(&heard, 1), Named(&heard, 0), Named(&heard, -1)};
  options.iteration_epochs = 2;
  options.max_duration = 3_ep;
  Trainer trainer(options);
  trainer.fit();
  CHECK(trainer.predict(data::Loader(points(5))).shape() == Shape{5, 2});
  CHECK(join(heard, " ") ==
        "-1 0 1 iteration_start epoch_end epoch_end iteration_end iteration_checkpoint "
        "iteration_start epoch_end "
        "predict_start predict_batch_start predict_before_forward predict_after_forward "
        "predict_batch_end predict_end");
}

TEST_CASE("the profiler names ops and events, and writes a trace") {
  const TemporaryFolder folder;
  std::string report;
  TrainerOptions options = stateful_run();
  options.callbacks = {
      callbacks::Profiler({.skip = 1,
                           .batches = 2,
                           .trace_path = folder / "trace.json",
                           .write = [&](const std::string& text) { report += text; }})};
  logged(options);
  for (const char* part : {"\nbatch_norm ", "linear backward", "optimizer step",
                           "before_forward to after_forward", "2 batches"})
    CHECK_MESSAGE(contains(report, part), report);
  CHECK(contains(detail::read_file(folder / "trace.json"),
                 R"({"name":"batch_norm backward","cat":"op","ph":"X")"));
}

TEST_CASE("a TensorBoard file has the format's framing and fields" *
          doctest::skip(!TensorBoardLogger::is_available())) {
  using namespace std::string_literals;
  const TemporaryFolder folder;
  State state({});
  state.timestamp.batch = 7;
  TensorBoardLogger(folder.path()).log({{"a/b", 0.5}}, state);
  const std::string bytes =
      detail::read_file(std::filesystem::directory_iterator(folder.path())->path());
  // A length of 26 and its masked CRC-32C, as TensorBoard's own record writer gives them.
  CHECK(bytes.starts_with("\x1a\x00\x00\x00\x00\x00\x00\x00\x12\x9b\xd8\x2d"s));
  CHECK(contains(bytes,
                 "\x1a\x0d"
                 "brain.Event:2"));
  CHECK(contains(bytes,
                 "\x10\x07\x2a\x0c\x0a\x0a\x0a\x03"
                 "a/b\x15\x00\x00\x00\x3f"s));
}

TEST_CASE("TensorBoard gets a new file at each start, which says from which step it counts" *
          doctest::skip(!TensorBoardLogger::is_available())) {
  const TemporaryFolder folder;
  const auto files_after = [&](Time duration, bool resumes) {
    TrainerOptions options = small_run();
    options.loggers = {TensorBoardLogger(folder / "board")};
    options.save_folder = folder / "run";
    options.max_duration = duration;
    (resumes ? options.autoresume : options.save_overwrite) = true;
    Trainer(options).fit();
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "board"))
      paths.push_back(entry.path());
    std::ranges::sort(paths);
    return paths;
  };
  const std::vector<std::string> first = files_after(4_ba, false);
  const std::string written = detail::read_file(first.at(0));
  const std::vector<std::string> resumed = files_after(6_ba, true);
  REQUIRE(resumed.size() == 2);
  CHECK(detail::read_file(resumed[0]) == written);
  CHECK(contains(detail::read_file(resumed[1]),
                 "\x10\x05\x3a\x02\x08\x01"));  // step 5: SessionLog.START
  const std::vector<std::string> replaced = files_after(2_ba, false);
  REQUIRE(replaced.size() == 3);
  CHECK(detail::read_file(replaced[0]) + detail::read_file(replaced[1]) == "");
}

}  // namespace
}  // namespace stretto::testing
