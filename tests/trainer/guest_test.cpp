// The Trainer inside someone else's program.
#include <sched.h>

#include <clocale>
#include <cstdlib>
#include <thread>

#include "kernels/cpu_quota.h"
#include "recipes/run.h"
#include "tests/cli/workplace.h"
#include "tests/support/text.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

TrainerOptions three_epochs() {
  TrainerOptions options = stateful_run();
  options.max_duration = 3_ep;
  options.scheduler = optim::linear();
  return options;
}

TrainerOptions fitted() {
  TrainerOptions options = three_epochs();
  Trainer(options).fit();
  return options;
}

struct EventLog final : Callback {
  std::string text;
  void on(Event event, State& /*state*/) override { text += to_string(event) + " "; }
};

TEST_SUITE_BEGIN("guest");

TEST_CASE("stepping gives fit's events and weights") {
  std::vector<std::string> logs;
  for (const int steps : {0, 5, 12}) {
    TrainerOptions options = three_epochs();
    const Handle<EventLog> log = EventLog();
    options.callbacks = {log};
    Trainer trainer(options);
    for (int step = 1; step <= steps; ++step) CHECK(trainer.step() == (step < 12));
    if (steps < 12) trainer.fit();
    logs.push_back(log->text);
    CHECK(same_weights(options, fitted()));
    CHECK_ERROR(trainer.step(), ValueError, "leaves nothing to train");
  }
  CHECK(logs[1] == logs[0]);
  CHECK(logs[2] == logs[0]);
}

TEST_CASE("the caller's batches train as a loader's do, and a bad one changes nothing") {
  TrainerOptions options = three_epochs();
  const data::Loader loader = std::exchange(options.train, {});
  options.train_subset_num_batches = 4;
  Trainer trainer(options);
  CHECK_ERROR(trainer.step(), ValueError, "pass each batch to step");
  manual_seed(0);
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      CHECK_THROWS_AS(trainer.step({{"inputs", ones({8, 5})}, {"labels", batch["labels"]}}),
                      ShapeError);
      trainer.step(batch);
      CHECK(trainer.state().batch.tensors().empty());
    }
  }
  CHECK(trainer.state().timestamp.epoch == 3);
  CHECK(same_weights(options, fitted()));
}

TEST_CASE("a run that another thread cancels goes on from memory, bit for bit") {
  Trainer first(three_epochs());
  first.state().callbacks.emplace_back(OnEvent(Event::batch_end, [&](State& state) {
    if (state.timestamp.batch == 6) std::thread([&] { first.cancel(); }).join();
  }));
  first.fit();
  CHECK(first.state().timestamp.batch == 6);

  TrainerOptions options = three_epochs();
  options.load_bytes = first.checkpoint_bytes();
  Trainer(options).fit();
  CHECK(same_weights(options, fitted()));
  options.load_bytes.resize(options.load_bytes.size() / 2);
  CHECK_ERROR(Trainer(options), FileError, "cut short");
}

TEST_CASE("an evaluation between steps leaves the stoppers at work") {
  TrainerOptions options = three_epochs();
  options.time_to_accuracy = {.thresholds = {0.1}, .stop = true};
  Trainer trainer(options);
  while (trainer.step()) trainer.eval();
  CHECK(trainer.state().timestamp.batch == 4);
}

TEST_CASE("two trainers in two threads give what each gives alone") {
  std::array<TrainerOptions, 2> runs;
  std::thread other([&] { runs[0] = fitted(); });
  std::thread another([&] { runs[1] = fitted(); });
  other.join();
  another.join();
  for (const TrainerOptions& run : runs) CHECK(same_weights(run, fitted()));
}

TEST_CASE("the default thread count keeps to the affinity and to each cgroup's quota") {
  int pinned = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pinned = scope().threads;
  }).join();
  CHECK(pinned == 1);

  const TemporaryFolder root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/pod/job", "sys/fs/cgroup/cpu"})
    detail::make_folder(root / folder);
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK(kernels::cpu_quota(root.path()) == 0);
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  CHECK(kernels::cpu_quota(root.path()) == 2);
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  CHECK(kernels::cpu_quota(root.path()) == 3);
}

TEST_CASE("a host's decimal comma changes no number that is read or written") {
  const Workplace work;
  const auto run = [&](const std::string& name) {
    const recipe::Catalogue catalogue = recipe::builtin_catalogue();
    recipe::prepare_training(
        catalogue,
        recipe::resolve_recipe(
            catalogue, "tabular",
            {"data.train=" + work / "ratings.csv", "data.label=rating", "data.task=regression",
             "optimizer.lr=0.1", "scheduler=constant", "max_duration=2ba", "eval_interval=1ba",
             "loggers=[]", "save_folder=" + work / name}))
        .trainer.fit();
    return formatted("{} {}", load_run(work / name).predict(work / "ratings.csv")[0].label,
                     to_string(tensor({1234.5})));
  };
  const std::string expected = run("plain");
  REQUIRE(work.shell("localedef -i de_DE -f ISO-8859-1 ./de").status == 0);
  const Variable locales("LOCPATH", work.path());
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Comma));
  CHECK(std::setlocale(LC_ALL, "de") != nullptr);
  CHECK(std::localeconv()->decimal_point[0] == ',');
  CHECK(run("comma") == expected);
  std::locale::global(before);
  std::setlocale(LC_ALL, "C");
  CHECK(contains(work.read("comma/metrics.jsonl"), "\"lr\":0.1,"));
  CHECK(work.read("comma/preprocessing.json") == work.read("plain/preprocessing.json"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
