// A user's Checkpointer and TrainingStrategy in one process. tests/parallel has them on ranks.
#include "base/files.h"
#include "examples/local_sgd.h"
#include "examples/memory_checkpointer.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

TEST_CASE("a checkpointer in memory resumes a crashed run bit for bit, and cuts its log back") {
  const TemporaryFolder folder;
  const auto three_epochs = [] {
    TrainerOptions options = stateful_run();
    options.max_duration = 3_ep;
    return options;
  };
  const TrainerOptions unbroken = three_epochs();
  const std::vector<double> expected = logged(unbroken).series("train/loss");

  const Handle<example::MemoryCheckpointer> memory = example::MemoryCheckpointer();
  const auto saving = [&] {
    TrainerOptions options = three_epochs();
    options.loggers = {JsonLinesLogger(folder / "log")};
    options.save_interval = 5_ba;
    options.autoresume = true;
    options.checkpointer = memory;
    return options;
  };
  TrainerOptions crashing = saving();
  crashing.callbacks = {OnEvent(Event::batch_start, [](const State& state) {
    if (state.timestamp.batch == 7) throw Error("a crash");
  })};
  CHECK_ERROR(logged(crashing), Error, "a crash");
  const TrainerOptions rest = saving();
  CHECK(logged(rest).series("train/loss") == std::vector(expected.begin() + 5, expected.end()));
  CHECK(same_weights(rest, unbroken));
  const std::string log = detail::read_file(folder / "log");
  CHECK(std::count(log.begin(), log.end(), '\n') == 12 + 3);  // batches and evaluations
}

TEST_CASE("the checkpointer saves after the loggers: at its interval, at a pause and at the end") {
  struct Diary final : Checkpointer {
    std::vector<std::string> lines;
    void save(const State& state) override {
      lines.push_back(std::to_string(state.timestamp.batch));
    }
    bool resume(State& /*state*/) override { return false; }
  };
  struct Witness final : Logger {
    Handle<Diary> diary;
    explicit Witness(Handle<Diary> shared) : diary(std::move(shared)) {}
    void log(const Scalars& /*record*/, const State& /*state*/) override {}
    void on(Event event, State& state) override {
      if (event == Event::batch_checkpoint && state.timestamp.batch == 3)
        diary->lines.emplace_back("logger");
    }
  };
  const Handle<Diary> diary = Diary();
  TrainerOptions options = small_run();
  options.max_duration = 7_ba;
  options.save_interval = 3_ba;
  options.callbacks = {pause_at(5)};
  options.loggers = {Witness(diary)};
  options.checkpointer = diary;
  Trainer trainer(options);
  trainer.fit();
  trainer.fit();
  CHECK(join(diary->lines) == "logger, 3, 5, 6, 7");
}

TEST_CASE("clearing the loggers doesn't stop the run folder, whose checkpoint keys stay") {
  const TemporaryFolder folder;
  TrainerOptions options = small_run();
  options.save_folder = folder / "run";
  Trainer trainer(options);
  CHECK(trainer.state().loggers.empty());
  trainer.state().loggers.clear();
  trainer.fit();
  CHECK(exists(folder / "run/summary.json"));
  const NamedTensors saved = load_safetensors(folder / "run/checkpoints/ep1-ba4.safetensors");
  CHECK(saved.at("callbacks/RunFolder/0/length").item<int64_t>() ==
        std::ssize(detail::read_file(folder / "run/metrics.jsonl")));
}

TEST_CASE("a strategy's methods are called in their documented order") {
  struct Tracing final : TrainingStrategy {
    std::string calls;
    void start(State& /*state*/) override { calls += "start "; }
    void run(State& /*state*/, const std::function<void()>& loop) override {
      calls += "( ";
      loop();
      calls += ")";
    }
    BatchCounts train_batch(State& /*state*/, const std::function<BatchCounts()>& local) override {
      calls += "batch ";
      return local();
    }
    void prepare_gradients(State& /*state*/) override { calls += "prepare "; }
    void backward(State& /*state*/, const Tensor& loss, bool is_last) override {
      calls += is_last ? "last " : "backward ";
      loss.backward();
    }
    void reduce_gradients(State& /*state*/) override { calls += "reduce "; }
    void finish(State& /*state*/) override { calls += "finish "; }
    NamedTensors gather_state(const State& /*state*/) override {
      calls += "gather ";
      return {};
    }
  };
  const Handle<Tracing> tracing = Tracing();
  TrainerOptions options = small_run();
  options.max_duration = 1_ba;
  options.microbatch_size = 3;
  options.strategy = tracing;
  options.checkpointer = example::MemoryCheckpointer();
  logged(options);
  CHECK(tracing->calls == "start ( batch prepare backward backward last reduce finish gather )");
}

TEST_CASE("algorithms run in reverse at exactly the events with after_ in their names") {
  struct Ordered final : Algorithm {
    std::map<Event, std::string>* orders;
    char letter;
    Ordered(std::map<Event, std::string>& all, char own) : orders(&all), letter(own) {}
    void on(Event event, State& /*state*/) override { (*orders)[event] += letter; }
  };
  std::map<Event, std::string> orders;
  TrainerOptions options = small_run();
  options.iteration_epochs = 1;
  options.algorithms = {Ordered(orders, 'a'), Ordered(orders, 'b')};
  Trainer trainer(options);
  trainer.fit();
  trainer.eval();
  trainer.predict(options.train);
  CHECK(orders.size() == static_cast<std::size_t>(Event::predict_end) + 1);
  for (const auto& [event, order] : orders)
    CHECK(order.substr(0, 2) == (contains(to_string(event), "after_") ? "ba" : "ab"));
}

TEST_CASE("settings that a strategy or a checkpointer would ignore are refused by name") {
  const auto refused = [](const char* message, const std::function<void(TrainerOptions&)>& spoil) {
    TrainerOptions options = small_run();
    options.strategy = example::LocalSgd(2);
    options.checkpointer = example::MemoryCheckpointer();
    spoil(options);
    CHECK_ERROR(Trainer(options), ValueError, message);
  };
  using Run = TrainerOptions;
  refused("parallel.strategy is", [](Run& r) { r.parallel.strategy = parallel::Strategy::gossip; });
  refused("parallel.shard_optimizer is", [](Run& r) { r.parallel.shard_optimizer = true; });
  refused("save_folder is", [](Run& r) { r.save_folder = "unused"; });
  refused("save_num_checkpoints_to_keep is", [](Run& r) { r.save_num_checkpoints_to_keep = 2; });
  refused("would never save", [](Run& r) { r.loggers = {example::MemoryCheckpointer()}; });
}

}  // namespace
}  // namespace stretto::testing
