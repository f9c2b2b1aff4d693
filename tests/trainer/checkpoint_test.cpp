#include <sys/resource.h>

#include <csignal>

#include "base/files.h"
#include "tests/trainer/small_run.h"
#include "trainer/checkpoint/checkpoint.h"

namespace stretto::testing {
namespace {

TrainerOptions saving_run(const TemporaryFolder& folder) {
  TrainerOptions options = stateful_run();
  options.save_folder = folder / "run";
  return options;
}

std::string checkpoints_in(const TemporaryFolder& folder) {
  std::vector<std::string> names = detail::list_checkpoints(folder / "run");
  for (std::string& name : names)
    name = name.substr(name.rfind('/') + 1, name.rfind('.') - name.rfind('/') - 1);
  return join(names, " ");
}

TEST_CASE(
    "a run stopped at batches 3, 8 and 13 of 20 is the unbroken run, and reads no sample "
    "twice") {
  const auto complete = [](TrainerOptions options, int64_t& reads) {
    const data::Dataset samples = points(32);
    const data::Dataset counted(32, [samples, &reads](const std::vector<int64_t>& indices) {
      reads += indices.size() > 1 ? 1 : 0;  // one sample alone is read for its shape
      return samples.get(indices);
    });
    options.train = data::Loader(counted, {.batch_size = 4, .shuffle = true, .prefetch = 0});
    options.optimizer = optim::Lookahead(
        optim::SAM(optim::AdamW(options.model.module.parameters()).no_decay(), {.interval = 3}));
    options.scheduler = optim::cosine_annealing_with_warmup(5_ba);
    options.precision = Precision::amp_fp16;
    options.max_duration = 20_ba;
    return options;
  };
  int64_t reads = 0;
  const TrainerOptions unbroken = complete(stateful_run(), reads);
  const InMemoryLogger expected = logged(unbroken);

  const TemporaryFolder folder;
  InMemoryLogger joined;
  reads = 0;
  for (const int64_t stop : {3, 8, 13, 99}) {
    TrainerOptions options = complete(saving_run(folder), reads);
    options.autoresume = true;
    options.callbacks = {pause_at(stop)};
    for (const auto& record : logged(options).records) joined.records.push_back(record);
    if (stop == 99) CHECK(same_weights(options, unbroken));
  }
  CHECK(reads == 20);
  for (const char* name : {"train/loss", "eval/loss", "lr", "loss_scale"})
    CHECK(equal(tensor(joined.series(name)), tensor(expected.series(name))));
}

TEST_CASE("checkpoints come at their interval and at the end, and old ones rotate out") {
  const TemporaryFolder folder;
  TrainerOptions options = saving_run(folder);
  options.max_duration = 10_ba;
  logged(options);
  CHECK(checkpoints_in(folder) == "ep1-ba4 ep2-ba8 ep2-ba10");
  CHECK_ERROR(logged(options), ValueError, "already holds a finished run");
  options.save_overwrite = true;
  options.save_interval = 3_ba;
  options.save_num_checkpoints_to_keep = 3;
  logged(options);
  CHECK(checkpoints_in(folder) == "ep1-ba6 ep2-ba9 ep2-ba10");
}

TEST_CASE("callbacks of one class keep their own state") {
  struct Counter : Callback {
    int64_t step;
    int64_t total = 0;
    explicit Counter(int64_t by) : step(by) {}
    void on(Event event, State& /*state*/) override {
      total += event == Event::batch_end ? step : 0;
    }
    NamedTensors state_dict() const override { return {{"total", scalar_tensor(total)}}; }
    void load_state_dict(const NamedTensors& state) override {
      total = state.at("total").item<int64_t>();
    }
  };
  const TemporaryFolder folder;
  TrainerOptions options = stateful_run();
  options.callbacks = {Counter(1), Counter(10)};
  Trainer first(options);
  first.fit();
  first.save_checkpoint(folder / "saved");
  const std::array<Handle<Counter>, 2> counters{Counter(0), Counter(0)};
  options.callbacks = {counters[0], counters[1]};
  options.load_path = folder / "saved";
  const Trainer second(options);
  CHECK(Shape{counters[0]->total, counters[1]->total} == Shape{4, 40});
}

TEST_CASE("load_path resumes or takes weights alone, and says what doesn't fit") {
  const TemporaryFolder folder;
  TrainerOptions trained = saving_run(folder);
  trained.max_duration = 6_ba;
  logged(trained);
  const auto loading = [&](TrainerOptions options, const std::string& path,
                           bool weights_only = false) {
    options.load_path = folder / path;
    options.load_weights_only = weights_only;
    return Trainer(options).state();
  };
  CHECK(loading(stateful_run(), "run").timestamp.batch == 6);
  for (const char* path : {"run", "run/model.safetensors", "run/checkpoints/ep1-ba6.safetensors"}) {
    const State state = loading(stateful_run(), path, true);
    CHECK((same_weights(state, trained) && state.timestamp.batch == 0));
  }
  CHECK_ERROR(loading(stateful_run(), "run/model.safetensors"), FileError, "Set load_weights_only");
  CHECK_ERROR(loading(small_run(), "run"), FileError,
              "different: 1.weight is [8] but the model's is [8, 4]");
  TrainerOptions other = stateful_run();
  other.train = data::Loader(points(30), {.batch_size = 5});
  other.optimizer = optim::Adam(other.model.module.parameters());
  CHECK_ERROR(loading(other, "run"), FileError, "0.weight was trained by sgd, and now by adam");
  CHECK_ERROR(loading(other, "run"), FileError, "stopped inside an epoch");
  CHECK(same_weights(other, stateful_run()));
  save_safetensors(folder / "future", {}, {{"stretto_checkpoint", R"({"format_version": 99})"}});
  CHECK_ERROR(loading(stateful_run(), "future"), FileError, "format version 99");
}

TEST_CASE("a full disk leaves the last checkpoint whole, and a cut one is named") {
  const TemporaryFolder folder;
  TrainerOptions options = saving_run(folder);
  options.max_duration = 3_ep;
  options.save_num_checkpoints_to_keep = 1;
  options.autoresume = true;
  // From the second epoch on, no file may grow as large as a checkpoint. The log still fits.
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const auto previous_handler = std::signal(SIGXFSZ, SIG_IGN);
  options.callbacks = {OnEvent(Event::batch_end, [&](const State& state) {
    if (state.timestamp.batch != 5) return;
    const std::string first = detail::read_file(folder / "run/checkpoints/ep1-ba4.safetensors");
    const rlimit small{first.size() * 9 / 10, unlimited.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  })};
  std::string message;
  try {
    logged(options);
  } catch (const WriteError& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, previous_handler);
  CHECK(contains(message, "ep2-ba8"));
  CHECK(checkpoints_in(folder) == "ep1-ba4");

  options.callbacks = {};
  CHECK(logged(options).series("train/loss").size() == 8);
  const std::string last = "run/checkpoints/ep3-ba12.safetensors";
  const std::string bytes = detail::read_file(folder / last);
  folder.write(last, bytes.substr(0, bytes.size() / 2));
  CHECK_ERROR(Trainer(options), FileError, "ep3-ba12.safetensors' is cut short");
}

TEST_CASE("two runs can't write one folder, and evaluating alone touches nothing") {
  const TemporaryFolder folder;
  TrainerOptions options = saving_run(folder);
  logged(options);
  const std::string metrics = detail::read_file(folder / "run/metrics.jsonl");
  options.save_overwrite = true;
  Trainer first(options);
  CHECK_ERROR(Trainer(options), ValueError, "another run is writing");
  first.eval();
  CHECK(detail::read_file(folder / "run/metrics.jsonl") == metrics);
  CHECK(exists(folder / "run/model.safetensors"));
}

}  // namespace
}  // namespace stretto::testing
