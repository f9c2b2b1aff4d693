#include "kernels/random.h"

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("the generator is Philox4x32-10") {
  // Random123's published answer for a zero key and counter.
  CHECK((kernels::random_words(0, 0, 0) ==
         std::array<std::uint32_t, 4>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  // And for the digits of pi.
  CHECK((kernels::random_words(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88) ==
         std::array<std::uint32_t, 4>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST_CASE("draws are the same on every back end, and differ by seed, step and call") {
  const auto draw = [](RandomState state) {
    const Override chosen(scope().random, std::move(state));
    const Tensor first = rand({9001});
    return stack({first, rand({9001})});
  };
  const Tensor expected = draw({.seed = 1});
  on_every_backend([&] { CHECK(equal(draw({.seed = 1}), expected)); });
  for (const Tensor& other : {expected[1], draw({.seed = 2})[0], draw({.seed = 1, .step = 1})[0]})
    CHECK(sum(other == expected[0]).item() < 3);
}

TEST_CASE("a sample's draws don't depend on how its batch is split") {
  manual_seed(3);
  const Tensor whole = rand_per_sample({8, 21});
  manual_seed(3);
  const Override offset(scope().random.first_sample, 5);
  CHECK(equal(rand_per_sample({3, 21}), whole.slice(0, 5)));
}

TEST_CASE("each distribution has its moments") {
  constexpr int64_t kCount = 40'000;
  const double margin = 4 / std::sqrt(kCount);  // four standard errors, for a deviation of 1
  manual_seed(4);
  const Tensor uniform = rand({kCount});
  CHECK(std::abs(mean(uniform).item() - 0.5) < 0.3 * margin);
  CHECK(std::abs(var(uniform).item() - 1.0 / 12) < 0.1 * margin);
  CHECK(rand({kCount}, DType::bf16).max().item() < 1);
  const Tensor normal = randn({kCount});
  CHECK(std::abs(mean(normal).item()) < margin);
  CHECK(std::abs(stddev(normal).item() - 1) < margin);
  CHECK(std::abs(mean(abs(normal) < 1).item() - 0.6827) < 0.5 * margin);
  const Tensor shares = mean(one_hot(randint(-1, 3, {kCount}) + 1, 4), 0);
  CHECK(abs(shares - 0.25).max().item() < 0.5 * margin);
  CHECK(std::abs(mean(bernoulli(full({kCount}, 0.2))).item() - 0.2) < 0.4 * margin);
  const Tensor dropped = dropout(ones({4, kCount / 4}), 0.2);
  CHECK(std::abs(mean(dropped == 0).item() - 0.2) < 0.4 * margin);
  CHECK(dropped.max().item() == doctest::Approx(1.25));
  const Tensor order = randperm(100);
  CHECK(equal(sort(order).values, arange(100)));
  CHECK(!equal(order, arange(100)));
}

}  // namespace
}  // namespace stretto::testing
