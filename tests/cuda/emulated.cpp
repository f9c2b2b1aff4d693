// What only the emulator can show.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tensor/raw.h"
#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/runs.h"
#include "tests/support/text.h"

namespace stretto::testing {

using emulator::machine;

bool is_emulated() { return true; }
bool& has_lost_a_peer() { return machine().has_lost_a_peer; }

void in_each_order(const std::function<void()>& body) {
  for (const bool reverse : {false, true}) {
    const Override order(machine().reverse, reverse);
    CAPTURE(reverse);
    body();
  }
}

namespace {

TEST_CASE("the host can't read the emulated device's memory") {
  const Tensor x = ones({4}, kGpu);
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, [](int /*signal*/) { _exit(7); });
    _exit(array_of(x)[0] == 1 ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == 7);
}

TEST_CASE("a step waits for the device only to log, and asks the libraries nothing twice") {
  for (const std::string name : {"resnet", "bert", "bert_pretraining", "gpt2", "chat", "ratings"}) {
    CAPTURE(name);
    TrainerOptions options = small_run(name, kGpu);
    options.eval = {};
    options.algorithms = {algorithms::GradientClipping()};
    if (name != "ratings") options.optimizer = optim::LAMB(options.model.module.parameters());
    options.optimizer = {options.optimizer,
                         [](const optim::Optimizer& inner, const auto& /*recompute*/) {
                           const int before = machine().launches;
                           inner.step();
                           CHECK(machine().launches - before <=
                                 (inner.step_count() > 1 ? 4 : 1000));  // the first makes buffers
                           CHECK(machine().host_waits == 0);
                         }};
    options.callbacks = {OnEvent(Event::before_dataloader, [](State& /*state*/) {
      machine().host_waits = machine().heuristic_queries = 0;
    })};
    const int calls = machine().library_calls;
    fit(options);
    if (name == "resnet") CHECK(machine().heuristic_queries == 0);
    if (name != "ratings") CHECK(machine().library_calls > calls);
  }
}

TEST_CASE("no driver and no device are each named") {
  const Override none(machine().devices, 0);
  CHECK_ERROR(ones({1}, Device::cuda(3)), ValueError, "sees 0 GPU(s)");
  const Override no_driver(machine().has_driver, false);
  CHECK_ERROR(parse_device("cuda:3"), ValueError, "needs an NVIDIA driver");
  CHECK(cuda_device_count() == 0);
}

TEST_CASE("an old GPU and an old cuDNN are each named") {
  const Override more(machine().devices, 5);
  const Tensor x = ones({1, 1, 3, 3}, Device::cuda(3));
  const Override old_library(machine().cudnn_version, 90100);
  CHECK_ERROR(conv2d(x, x), ValueError, "older than 9.12: its version number is 90100");
  const Override old_card(machine().architecture, 7);
  CHECK_ERROR(parse_device("cuda:4"), ValueError, "compute capability 7.0, and Stretto needs 8.0");
}

TEST_CASE("what the libraries refuse is counted, and logged with its shape and reason") {
  const Override more(machine().devices, 7);
  constexpr Device kRefusing = Device::cuda(6);
  machine().support[kRefusing.index] = emulator::Support::nothing;
  const Notes notes;
  const Tensor x = ones({1, 1, 3, 3}, kRefusing);
  for (int time = 0; time < 2; ++time) CHECK((conv2d(x, x) + sum(matmul(x, x))).item() == 36);
  CHECK(fallbacks_so_far(kRefusing) == 4);
  CHECK(std::ranges::count(notes.text, '\n') == 2);
  CHECK(contains(notes.text,
                 "A 3 x 3 convolution of [1, 1, 3, 3] to 1 channels takes a slow path on cuda:6: "
                 "cuDNN has no engine"));
  CHECK(
      contains(notes.text,
               "A GEMM of 3 x 3 by 3 x 3 takes a slow path on cuda:6: cuBLASLt has no algorithm"));
}

TEST_CASE("a workspace that passes the memory limit gives way to a leaner plan") {
  const Override allocator(scope().allocator, Allocator());
  const Override greedy(machine().workspace_bytes, 8 << 20);
  scope().allocator.set_limit(4 << 20, kGpu);
  const int64_t fallbacks = fallbacks_so_far();
  const Tensor x = ones({1, 1, 23, 23}, kGpu);
  const auto result = [&] { return (conv2d(x, x) + matmul(x, x)).mean().item(); };
  CHECK(result() == 23 * 23 + 23);
  const int queries = machine().heuristic_queries;
  CHECK(result() == 23 * 23 + 23);
  CHECK(machine().heuristic_queries == queries);
  CHECK(fallbacks_so_far() == fallbacks);
}

TEST_CASE("a GPU that runs out of memory gets smaller microbatches") {
  const auto run = [](bool as_graph) {
    const Uncached memory;
    TrainerOptions options = small_run("gpt2", kGpu);
    options.microbatch_size = kAutoMicrobatch;
    options.cuda_graph = as_graph;
    int64_t microbatch = 0;
    options.callbacks = {
        OnEvent(Event::batch_end, [&](State& state) { microbatch = state.auto_train_microbatch; })};
    const Tensor losses = fit(options).losses;
    return std::tuple(losses, microbatch, scope().allocator.stats(kGpu).peak_reserved);
  };
  const auto [expected, unlimited, peak] = run(false);
  for (const bool as_graph : {false, true}) {
    const Override small_card(machine().free_bytes, peak * 19 / 20);
    const auto [losses, microbatch, ignored] = run(as_graph);
    CHECK(microbatch > 0);
    CHECK(microbatch < 4);
    CHECK(relative_error(losses, expected) < 1e-5);
  }
}

TEST_CASE("a steady step reaches the GPU as one graph, which is made once") {
  TrainerOptions options = small_run("resnet", kGpu);
  options.cuda_graph = true;
  options.eval = {};
  options.max_duration = 2_ep;
  std::vector<int> submissions;
  options.callbacks = {OnEvent(Event::batch_end, [&](State& /*state*/) {
    submissions.push_back(std::exchange(machine().submissions, 0));
  })};
  machine().graphs_made = 0;
  fit(options);
  CHECK(submissions[0] > 100);
  CHECK(submissions.back() <= 3);  // the others read the scores
  CHECK(machine().graphs_made == 1);
}

TEST_CASE("steps that keep changing their kernels stop being graphs, and say so") {
  const Notes notes;
  TrainerOptions options = small_run("resnet", kGpu);
  options.cuda_graph = true;
  options.eval = {};
  options.max_duration = 15_ba;
  options.callbacks = {OnEvent(Event::before_forward, [](State& state) {
    if (state.timestamp.batch % 2 == 0) ones({1}, kGpu);
  })};
  machine().graphs_made = 0;
  fit(options);
  CHECK(machine().graphs_made < 13);
  CHECK(contains(notes.text, "launched one by one"));
}

TEST_CASE("images cross to the GPU as bytes, and are normalised there as on the CPU") {
  const data::Dataset images =
      data::from_tensors(randint(0, 256, {8, 3, 16, 16}).to(DType::u8), arange(8))
          .augment(data::random_flip())
          .augment(data::random_shift(2))
          .map(data::normalize(data::cifar10_normalization()));
  const data::Loader loader(images, {.batch_size = 8, .seed = 1});
  machine().uploaded_bytes = 0;
  const Tensor on_gpu = loader.epoch(0, 0, kGpu).next().value()["inputs"];
  CHECK(machine().uploaded_bytes < 1.01 * 8 * 3 * 16 * 16);
  CHECK(equal(on_gpu.to(Device::cpu()), loader.epoch(0).next().value()["inputs"]));
}

bool is_under_mpirun() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }

TEST_CASE("under mpirun, buckets are summed in bf16 while the backward pass goes on" *
          doctest::skip(!is_under_mpirun())) {
  TrainerOptions options = small_run("gpt2", parallel::own_gpu(launched_world()));
  options.parallel = {.world = launched_world(), .bf16_gradients = true, .bucket_bytes = 4096};
  options.callbacks = {
      OnEvent(Event::before_backward, [](State& /*state*/) { machine().collectives.clear(); }),
      OnEvent(Event::after_backward, [](State& /*state*/) {
        REQUIRE(machine().collectives.size() > 2);
        CHECK(machine().collectives[0].launches_before < machine().launches - 20);
        CHECK(machine().collectives[0].bytes_per_value == 2);
      })};
  const Tensor losses = fit(options).losses;
  if (launched_world().rank() > 0) return;  // only the first logs
  CHECK(relative_error(losses, fit(small_run("gpt2", Device::cpu())).losses) < 0.01);
}

// With no cache, every tensor that is freed goes back through cudaFree, which would never return.
TEST_CASE("a lost rank ends the run at its deadline" * doctest::skip(!is_under_mpirun())) {
  const Uncached memory;
  const parallel::World world = parallel::World::launched(2);
  TrainerOptions options = small_run("gpt2", parallel::own_gpu(world));
  options.parallel = {.world = world, .bucket_bytes = 4096};
  options.callbacks = {
      OnEvent(Event::batch_end, [](State& /*state*/) { machine().has_silent_peer = true; })};
  CHECK_ERROR(fit(options), Error, " 2 s");
  CHECK(machine().endless_waits == 0);
}

TEST_CASE("an engine that isn't deterministic is used only on request") {
  const Tensor x = ones({1, 1, 3, 3}, kGpu);
  CHECK(conv2d(x, x).item() == 9);
  const Override loose(scope().deterministic, false);
  CHECK(conv2d(x, x).item() != 9);
}

}  // namespace
}  // namespace stretto::testing
