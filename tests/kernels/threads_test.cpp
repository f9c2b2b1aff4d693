#include <stretto/c_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "kernels/thread_pool.h"
#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

TEST_CASE("each task runs once, whatever the pool's size and however tasks nest") {
  std::thread([] {
    RandomStream draws(4);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> calls(draws.integer(1, 7));
      const auto task = [&](kernels::Range outer) {
        const auto inner = [&](kernels::Range /*range*/) { ++calls[outer.worker]; };
        detail::run_on_threads(2, detail::LoopBody(inner));
      };
      detail::run_on_threads(std::ssize(calls), detail::LoopBody(task));
      if (round % 500 == 0) usleep(3000);  // the helpers fall asleep
      REQUIRE(std::ranges::count(calls, 2) == std::ssize(calls));
    }
  }).join();
}

TEST_CASE("a child that is forked after a threaded op computes" * doctest::test_suite("long")) {
  const Override two(scope().threads, 2);
  const Tensor x = ones({1 << 20});
  on_every_backend([] { matmul(ones({64, 64}), ones({64, 64})); });
  CHECK(sum(x + x).item() == 1 << 21);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(sum(x + x).item() == 1 << 21 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("threads that can't start don't end the process" * doctest::test_suite("long")) {
  const stretto_options options{.size = sizeof(stretto_options), .threads = 100'000};
  stretto_trainer* trainer = nullptr;
  CHECK(stretto_create("model: mlp", &options, &trainer) == STRETTO_BAD_INPUT);
  check_says(stretto_last_error(), "threads must be from 0 to 4096");
  const Workplace work;
  const std::string arguments =
      "train small.yaml model.hidden=[2048,2048] threads=4096 max_duration=1ba loggers=[] --json";
  // Each stack takes a third of the address space.
  const Outcome cramped =
      work.shell("ulimit -s 1000000 && ulimit -v 3000000 && '" STRETTO_PROGRAM "' " + arguments);
  REQUIRE_MESSAGE(cramped.status == 0, cramped.err);
  CHECK(number_in(cramped.out, "train/loss") == number_in(work.run(arguments).out, "train/loss"));
}

TEST_CASE("threads share a cap by sharing the allocator") {
  const Allocator shared;
  shared.set_limit(1 << 20);
  std::thread([&] {
    scope().allocator = shared;
    CHECK_THROWS_AS(empty({1 << 24}), OutOfMemoryError);
  }).join();
}

}  // namespace
}  // namespace stretto::testing
