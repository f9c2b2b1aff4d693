// What only the emulator can show.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tensor/raw.h"
#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/runs.h"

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

TEST_CASE("an engine that isn't deterministic is used only on request") {
  const Tensor x = ones({1, 1, 3, 3}, kGpu);
  CHECK(conv2d(x, x).item() == 9);
  const Override loose(scope().deterministic, false);
  CHECK(conv2d(x, x).item() != 9);
}

}  // namespace
}  // namespace stretto::testing
