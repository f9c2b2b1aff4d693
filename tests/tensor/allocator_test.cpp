#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST_CASE("the allocator splits a cached block, and merges the parts again") {
  const Allocator pool;
  pool.deallocate(pool.allocate(8 * kMiB));
  const std::array parts = {pool.allocate(2 * kMiB), pool.allocate(2 * kMiB),
                            pool.allocate(3 * kMiB)};
  CHECK(pool.stats().allocated >= 7 * kMiB);
  for (const int i : {0, 2, 1}) pool.deallocate(parts.at(i));
  pool.deallocate(pool.allocate(8 * kMiB));
  CHECK(pool.stats().system_requests == 1);
  CHECK(pool.stats().allocations == 5);
  CHECK(pool.stats().allocated == 0);
  pool.empty_cache();
  CHECK(pool.stats().reserved == 0);
  CHECK(pool.stats().peak_reserved >= 8 * kMiB);
}

TEST_CASE("the limit is hard, the cache yields to it, and a refusal does no harm") {
  const Override own_pool(scope().allocator, Allocator());
  scope().allocator.set_limit(10 * kMiB);
  empty({4 * kMiB}, DType::u8);
  const Tensor large = empty({8 * kMiB}, DType::u8);
  CHECK_ERROR(empty({4 * kMiB}, DType::u8), OutOfMemoryError, "a limit of 10.0 MiB");
  CHECK(ones({100}).sum().item() == 100);
  CHECK(scope().allocator.stats().peak_reserved <= 10 * kMiB);
  scope().allocator.set_limit(0);
  CHECK_ERROR(empty({int64_t{1} << 55}), OutOfMemoryError, "out of memory");
}

TEST_CASE("sizes that keep growing don't leave the cache growing without bound") {
  const Allocator pool;
  for (int64_t size = kMiB; size <= 100 * kMiB; size += kMiB) pool.deallocate(pool.allocate(size));
  CHECK(pool.stats().peak_reserved < 104 * kMiB);
  const Allocator capped;
  capped.set_limit(1000 * kMiB);
  for (int64_t size = kMiB; size <= 100 * kMiB; size += kMiB)
    capped.deallocate(capped.allocate(size));
  CHECK(capped.stats().peak_reserved < 250 * kMiB);
}

TEST_CASE("property: live blocks are aligned and never overlap") {
  const Allocator pool;
  RandomStream draws(2);
  std::map<char*, int64_t> live;
  for (int step = 0; step < 3000; ++step) {
    if (!live.empty() && draws.uniform() < 0.48) {
      const auto victim = std::next(live.begin(), draws.integer(0, std::ssize(live)));
      pool.deallocate(victim->first);
      live.erase(victim);
      continue;
    }
    const int64_t size = draws.integer(0, int64_t{1} << draws.integer(1, 21));
    const auto [block, is_new] = live.emplace(static_cast<char*>(pool.allocate(size)), size);
    REQUIRE(is_new);
    REQUIRE(reinterpret_cast<std::uintptr_t>(block->first) % 64 == 0);
    if (block != live.begin())
      REQUIRE(std::prev(block)->second <= block->first - std::prev(block)->first);
    if (std::next(block) != live.end()) REQUIRE(size <= std::next(block)->first - block->first);
  }
  for (const auto& [memory, size] : live) pool.deallocate(memory);
  pool.empty_cache();
  CHECK(pool.stats().reserved == 0);
}

TEST_CASE("a repeated training step asks the system for no memory") {
  const Override own_pool(scope().allocator, Allocator());
  const nn::Module model = models::resnet_cifar({.depth = 8});
  const optim::SGD sgd(model.parameters(), {.momentum = 0.9});
  const auto requests_after_steps = [&] {
    for (int step = 0; step < 3; ++step) {
      sgd.zero_grad();
      cross_entropy(model(randn({8, 3, 24, 24})), randint(0, 10, {8})).backward();
      sgd.step();
    }
    return scope().allocator.stats().system_requests;
  };
  const int64_t warm = requests_after_steps();
  CHECK(requests_after_steps() == warm);
}

}  // namespace
}  // namespace stretto::testing
