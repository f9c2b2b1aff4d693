// These cases run under mpirun, on any number of ranks. Each rank also trains alone, to compare.
#include <csignal>
#include <numeric>

#include "examples/local_sgd.h"
#include "examples/memory_checkpointer.h"
#include "tests/algorithms/method_runs.h"
#include "tests/trainer/phased_runs.h"
#include "trainer/parallel/ranks.h"

namespace stretto::testing {
namespace {

using parallel::Strategy;

// MPI starts once, and ends as the program does.
const parallel::World& world() {
  static const parallel::World launched = parallel::World::launched(60);
  scope().threads = 1;
  return launched;
}

TrainerOptions together(TrainerOptions options, parallel::Options settings = {}) {
  settings.world = world();
  settings.bucket_bytes = 1024;
  options.parallel = settings;
  return options;
}

// Loggers are rank 0's alone, so a callback keeps the losses.
Trained fitted(TrainerOptions options) {
  std::vector<double> losses;
  options.callbacks.emplace_back(OnEvent(Event::batch_end, [&](State& state) {
    losses.push_back(state.train_metrics.at("train/loss"));
  }));
  Trainer trainer(std::move(options));
  trainer.fit();
  return {losses, trainer.eval().at("eval/loss"), trainer.state().model.module.state_dict()};
}

void check_follows_one_rank(const std::function<TrainerOptions()>& make,
                            const parallel::Options& settings = {}, double tolerance = 1e-4) {
  CHECK(largest_difference(fitted(together(make(), settings)), fitted(make())) < tolerance);
}

// Batches of 5, 5, 5 and 1, so the ranks' parts are uneven, and some ranks get nothing of the last.
TrainerOptions ragged(TrainerOptions options) {
  options.train = options.eval[0].loader =
      data::Loader(options.train.dataset().subset(0, 16), {.batch_size = 5, .shuffle = true});
  options.max_duration = 2_ep;
  return options;
}

TrainerOptions with_lamb(TrainerOptions options) {
  options.optimizer = optim::LAMB(options.model.module.parameters(),
                                  {.lr = 0.02, .eps = 1e-3, .max_grad_norm = 0.1})
                          .no_decay();
  return options;
}

TrainerOptions small_resnet() {
  TrainerOptions options = ragged(method_run(Problem::images, {}));
  const nn::Module net =
      models::resnet_cifar({.depth = 8, .width = 4, .num_classes = 3}).to(DType::f64);
  options.model =
      classifier(nn::Sequential{nn::Lambda([](const Tensor& x) { return x.to(DType::f64); }), net});
  options.optimizer = optim::SGD(net.parameters(), {.lr = 0.05, .momentum = 0.9});
  return options;
}

TrainerOptions ratings() {
  manual_seed(1);
  const nn::Module net = nn::initialize(models::MatrixFactorization(9, 9, 4, 3), 1);
  const data::Loader loader(data::from_tensors(randint(0, 9, {16, 2}), rand({16}) * 5),
                            {.batch_size = 5});
  return {.model = regressor(net),
          .train = loader,
          .eval = loader,
          .optimizer = optim::RowwiseSparseAdam(net.parameters(), {.lr = 0.05}),
          .max_duration = 2_ep};
}

// The path of a folder that all the ranks see, and that goes once all have finished with it.
struct SharedFolder {
  TemporaryFolder own;
  std::string path = world().all_gather(own / "run")[0];
  SharedFolder() = default;
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder() { world().any(true); }
};

TEST_CASE("sums, broadcasts and gathers give what arithmetic does") {
  const int size = world().size();
  REQUIRE(size > 1);
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::f16, DType::i64}) {
    const Tensor values = (arange(6).view({2, 3}) + world().rank()).to(dtype).t();
    world().all_reduce(values);
    CHECK(equal(values.to(DType::i64), arange(6).view({2, 3}).t() * size + size * (size - 1) / 2));
  }
  const Tensor own = full({3}, world().rank());
  world().broadcast(own, size - 1);
  CHECK(equal(own, full({3}, size - 1)));
  const std::vector<std::string> all = world().all_gather(std::string(world().rank(), 'x'));
  for (int rank = 0; rank < size; ++rank) CHECK(all.at(rank) == std::string(rank, 'x'));
}

TEST_CASE("transformers follow one rank, with dropout, SAM, LAMB, microbatches and sharded state") {
  for (const Problem problem : {Problem::bert, Problem::gpt2, Problem::chat}) {
    check_follows_one_rank([=] { return ragged(method_run(problem, {{"sam"}})); });
    check_follows_one_rank([=] { return ragged(method_run(problem, {})); },
                           {.bf16_gradients = true}, 1e-2);
    for (const bool is_sharded : {false, true}) {
      check_follows_one_rank(
          [=] {
            TrainerOptions options =
                with_lamb(ragged(method_run(problem, {{"sam", "interval: 2"}})));
            options.microbatch_size = is_sharded ? 1 : kAutoMicrobatch;
            return options;
          },
          {.shard_optimizer = is_sharded});
    }
  }
}

TEST_CASE("a ResNet with synchronised batch norm follows one rank") {
  check_follows_one_rank(small_resnet, {.sync_batch_norm = true}, 1e-9);
  check_follows_one_rank([] { return method_run(Problem::images, {}); }, {.sync_batch_norm = true});
}

TEST_CASE("sparse Adam follows one rank") {
  check_follows_one_rank(ratings);
  check_follows_one_rank(ratings, {.shard_optimizer = true});
}

TEST_CASE(
    "each method follows one rank, or if it picks among a rank's samples, keeps the ranks alike") {
  for (const Method& method : every_method()) {
    CAPTURE(method.name);
    const auto make = [&] { return ragged(method_run(method.problems[0], {method}, false)); };
    if (method.name != "mixup" && method.name != "cutmix" && method.name != "selective_backprop" &&
        method.name != "gyro_dropout" && method.name != "sampled_softmax") {
      check_follows_one_rank(make, {}, 1e-2);
      continue;
    }
    const Trained result = fitted(together(make()));
    CHECK(std::isfinite(result.eval_loss));
    CHECK(same_tensors(world().all_gather(result.weights)[0], result.weights));
  }
}

TEST_CASE(
    "five samples on several ranks, with one wrong, score 0.8, and other metrics are "
    "exact") {
  const Tensor labels = tensor({1, 0, 1, 0, 1});
  Model model = classifier(nn::Identity());
  model.metrics.insert(model.metrics.end(), {metrics::F1(), metrics::Matthews()});
  for (const int64_t batch_size : {2, 5}) {
    const data::Loader loader(data::from_tensors(one_hot(tensor({0, 0, 1, 0, 1}), 2) * 1.0, labels),
                              {.batch_size = batch_size});
    const Scalars scores = Trainer(together({.model = model})).eval(loader);
    CHECK(scores.at("eval/accuracy") == 0.8);
    CHECK(scores.at("eval/f1") == doctest::Approx(0.8));
    CHECK(scores.at("eval/matthews") == doctest::Approx(2.0 / 3));
  }
  Model values = regressor(nn::Identity());
  values.metrics = {metrics::Spearman()};
  const data::Loader loader(data::from_tensors(tensor({1.0, 2.0, 3.0, 5.0, 4.0}), arange(5) * 1.0),
                            {.batch_size = 4});
  CHECK(Trainer(together({.model = values})).eval(loader).at("eval/spearman") ==
        doctest::Approx(0.9));
}

TEST_CASE(
    "a run that one rank pauses resumes bit for bit on as many ranks, and within rounding on one") {
  const auto make = [](bool batch_norm) {
    TrainerOptions options =
        with_lamb(ragged(method_run(Problem::images, {{"ema", "half_life: 2ba"}}, batch_norm)));
    options.optimizer = optim::Lookahead(options.optimizer, {.k = 2});
    return options;
  };
  for (const bool batch_norm : {true, false}) {
    const parallel::Options sharded{.shard_optimizer = true};
    Trained unbroken = fitted(together(make(batch_norm), sharded));
    const SharedFolder folder;
    TrainerOptions first = together(make(batch_norm), sharded);
    first.save_folder = folder.path;
    if (world().rank() == 1) first.callbacks = {pause_at(3)};
    CHECK(fitted(first).losses.size() == 3);

    TrainerOptions rest = batch_norm ? together(make(true), sharded) : make(false);
    rest.load_path = folder.path;
    unbroken.losses.erase(unbroken.losses.begin(), unbroken.losses.begin() + 3);
    CHECK(largest_difference(fitted(rest), unbroken) <= (batch_norm ? 0 : 1e-4));
  }
}

TEST_CASE("if one rank runs out of memory, all halve their microbatches, and nothing changes") {
  TrainerOptions options = together(small_run());
  options.microbatch_size = kAutoMicrobatch;
  options.callbacks = {OnEvent(Event::after_backward, [](State& state) {
    if (world().rank() == 1 && state.batch.size() > 1) throw OutOfMemoryError("no room.");
  })};
  CHECK(largest_difference(fitted(options), fitted(small_run())) < 1e-5);
}

TEST_CASE("every strategy uses each sample once an epoch, learns, and leaves all with one model") {
  for (const parallel::Options& settings : std::vector<parallel::Options>{
           {},
           {.strategy = Strategy::parameter_server, .max_staleness = 1},
           {.strategy = Strategy::gossip},
           {.strategy = Strategy::gossip, .topology = parallel::Topology::exponential}}) {
    CAPTURE(static_cast<int>(settings.strategy));
    TrainerOptions options = together(small_run(), settings);
    Batch samples = points(97).get(arange(97).to_vector<int64_t>());
    samples.set("id", arange(97));
    options.train = data::Loader(data::from_tensors(samples), {.batch_size = 16, .shuffle = true});
    options.optimizer = optim::SGD(options.model.module.parameters(), {.lr = 0.5});
    options.scheduler = optim::linear();
    options.max_duration = 8_ep;
    Tensor seen = zeros({97});
    options.callbacks = {OnEvent(Event::after_backward, [&](State& state) {
      seen = index_add(seen, 0, state.batch["id"], ones({state.batch.size()}));
    })};
    const Handle<InMemoryLogger> log = InMemoryLogger();
    options.loggers = {log};
    Trainer trainer(options);
    trainer.fit();
    world().all_reduce(seen);
    CHECK(equal(seen, full({97}, 8.0)));
    CHECK(trainer.state().timestamp.sample == 8 * 97);
    // Chance is 0.5. How far an asynchronous run gets depends on its timing.
    CHECK(trainer.eval(options.train).at("eval/accuracy") > 0.7);
    CHECK(same_tensors(world().all_gather(options.model.module.state_dict())[0],
                       options.model.module.state_dict()));
    CHECK(log->series("train/loss").size() == (world().rank() == 0 ? 8 * 7 : 0));
    for (const double staleness : log->series("staleness")) CHECK(staleness <= 1);
  }
}

TEST_CASE("a server with one worker is plain training, with SAM and with sparse rows") {
  if (world().size() != 2) return;
  for (const auto& make : std::vector<std::function<TrainerOptions()>>{
           ratings, [] { return method_run(Problem::images, {{"sam"}}); }}) {
    const Trained expected = fitted(make());
    CHECK(largest_difference(fitted(together(make(), {.strategy = Strategy::parameter_server})),
                             expected) < 1e-5);
  }
}

TEST_CASE("an evaluating rank scores the final weights, and can stop the run") {
  for (const Strategy strategy :
       {Strategy::all_reduce, Strategy::parameter_server, Strategy::gossip}) {
    TrainerOptions options = together(small_run(), {.strategy = strategy});
    // On a busy machine, gradients go stale, which momentum tolerates badly, and rank 0 may train
    // for seconds before the evaluator gets a turn.
    options.optimizer = optim::SGD(options.model.module.parameters(), {.lr = 0.2});
    options.eval_mode = EvalMode::rank;
    options.eval_interval = 2_ba;
    options.max_duration = 1000000_ep;
    options.time_to_accuracy = {.thresholds = {0.9}, .stop = true};
    Trainer trainer(options);
    trainer.fit();
    const Scalars last = trainer.state().eval_metrics;
    CHECK(trainer.state().timestamp.epoch < 1000000);
    const double own = trainer.eval().at("eval/loss");
    if (world().rank() == 0) CHECK(last.at("eval/loss") == doctest::Approx(own));
  }
}

TEST_CASE("a VAE and a GAN follow one rank, and resume bit for bit with sharded optimizers") {
  for (const auto phased : {vae_run, gan_run}) {
    const auto make = [&] { return ragged(phased()); };
    check_follows_one_rank(make);
    const parallel::Options sharded{.shard_optimizer = true};
    check_follows_one_rank(make, sharded);

    const Handle<example::MemoryCheckpointer> memory = example::MemoryCheckpointer();
    NamedTensors weights;
    for (const int64_t stop : {3, 99}) {
      TrainerOptions options = together(make(), sharded);
      options.callbacks = {pause_at(stop)};
      options.autoresume = true;
      options.checkpointer = memory;
      const Trained part = fitted(options);
      CHECK(part.losses.size() == (stop == 3 ? 3 : 5));
      weights = part.weights;
    }
    CHECK(same_tensors(weights, fitted(together(make(), sharded)).weights));
  }
}

TEST_CASE("a user's local SGD gives what plain arithmetic does, and resumes between averages") {
  // The model is y = w x, and each rank has two samples of each of seven batches.
  const int64_t ranks = world().size();
  const Tensor x = cos(arange(14 * ranks) * 1.0);
  const Tensor y = 2 * x + sin(arange(14 * ranks) * 3.0);
  std::vector<double> w(ranks, 0.5);
  for (int64_t batch = 0; batch < 7; ++batch) {
    for (int64_t rank = 0; rank < ranks; ++rank) {
      double gradient = 0;  // of the mean squared error of the two
      for (const int64_t i : {2 * (batch * ranks + rank), 2 * (batch * ranks + rank) + 1})
        gradient += (w[rank] * x[i].item() - y[i].item()) * x[i].item();
      w[rank] -= 0.3 * gradient;
    }
    if (batch == 2 || batch == 5 || batch == 6)
      w.assign(ranks, std::accumulate(w.begin(), w.end(), 0.0) / static_cast<double>(ranks));
  }

  const auto weight_at = [&](int64_t stop, const Handle<example::MemoryCheckpointer>& memory) {
    const nn::Module net = nn::Linear(1, 1, {.bias = false});
    net.parameters()[0].detach().fill_(0.5 + world().rank());  // rank 0's must win
    Trainer(
        {.model = regressor(net),
         .train = data::Loader(data::from_tensors(x.unsqueeze(1), y), {.batch_size = 2 * ranks}),
         .optimizer = optim::SGD(net.parameters(), {.lr = 0.3}),
         .callbacks = {pause_at(stop)},
         .parallel = {world()},
         .autoresume = true,
         .strategy = example::LocalSgd(3),
         .checkpointer = memory})
        .fit();
    return net.parameters()[0].item();
  };
  const double unbroken = weight_at(99, example::MemoryCheckpointer());
  CHECK(unbroken == doctest::Approx(w[0]).epsilon(1e-6));
  const Handle<example::MemoryCheckpointer> memory = example::MemoryCheckpointer();
  const std::vector<std::string> paused = world().all_gather(formatted("{}", weight_at(4, memory)));
  CHECK(paused[0] != paused[1]);
  CHECK(weight_at(99, memory) == unbroken);
}

TEST_CASE("ranks with different data are refused") {
  TrainerOptions options = together(small_run());
  options.train = data::Loader(points(30 + world().rank()));
  CHECK_ERROR(Trainer(options), ValueError, "rank 1 has 31 samples");
}

// ranks_test.cpp runs this one alone, and expects the job to fail.
TEST_CASE("sabotage") {
  const std::string how = std::getenv("SABOTAGE");
  TrainerOptions options = small_run();
  options.parallel = {parallel::World::launched(1), static_cast<Strategy>(how.back() - '0')};
  options.save_folder = "run";
  options.save_interval = 1_ba;
  options.save_num_checkpoints_to_keep = 1;
  options.autoresume = true;
  options.max_duration = how.starts_with("none") ? 1_ba : 100000_ep;
  options.callbacks = {OnEvent(Event::batch_start, [&](State& state) {
    if (how.starts_with("none") || state.parallel.world.rank() != 1 || state.timestamp.batch < 3)
      return;
    if (how.starts_with("throw")) throw Error("rank 1 has thrown");
    std::raise(how.starts_with("kill") ? SIGKILL : SIGSTOP);
  })};
  Trainer trainer(std::move(options));
  if (how.starts_with("none")) {
    CHECK(trainer.state().timestamp.batch >= 2);
    trainer.fit(2_ba);
  } else {
    trainer.fit();
  }
}

// Past what MPI can count. It takes 5 GiB on each of two ranks, so only `.ci/run full` runs it.
TEST_CASE("huge") {
  constexpr int64_t kBytes = (int64_t{1} << 31) + 12;
  const bool is_first = world().rank() == 0;
  {
    const Override own(scope().allocator, Allocator());
    const Tensor values = full({kBytes / 4}, is_first ? 3.0F : 0.0F);
    world().broadcast(values);
    world().all_reduce(values);
    CHECK(values.min().item() == 3 * world().size());
  }
  const auto message = [&] { return std::string(kBytes - 1, 'a').append("z"); };
  const auto is_whole = [&](const std::string& bytes) {
    return bytes.size() == kBytes && bytes.find_first_not_of('a') == kBytes - 1;
  };
  CHECK(is_whole(world().all_gather(is_first ? message() : "b")[0]));
  detail::Ranks& ranks = *world().ranks();
  if (is_first) ranks.wait(ranks.send(1, detail::Channel::weights, message()));
  if (world().rank() == 1) CHECK(is_whole(ranks.receive(detail::Channel::weights).bytes));
}

}  // namespace
}  // namespace stretto::testing
