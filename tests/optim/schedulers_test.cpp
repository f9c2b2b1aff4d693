#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// The factors for batches 0, 1, ... of a run of two epochs of four batches.
Tensor factors(const optim::Scheduler& scheduler, int64_t count, Time max_duration = 2_ep) {
  std::vector<double> values(count);
  for (int64_t batch = 0; batch < count; ++batch)
    values[batch] =
        scheduler({{.epoch = batch / 4, .batch = batch, .sample = 10 * batch}, max_duration, 4});
  return tensor(values);
}

TEST_CASE("times parse, print and convert, and the fraction moves within an epoch") {
  for (const char* text : {"3ep", "25ba", "1000sp", "7tok", "0.1dur", "1.5sec"})
    CHECK(to_string(Time::parse(text)) == text);
  CHECK((Time::parse("1e3 ba") == 1000_ba));
  CHECK_ERROR(Time::parse("3"), ValueError, "a number and a unit");
  CHECK_ERROR(Time::parse("-1ep"), ValueError, "'-1ep'");
  CHECK_ERROR(Time::parse("0.5ep"), ValueError, "whole number");
  const Clock clock{{.batch = 25}, 2_ep, 50};
  CHECK((clock.resolve(0.29_dur) == 29_ba));
  CHECK(clock.fraction() == 0.25);
  CHECK(clock.has_passed(0.25_dur, {.batch = 24}));
  CHECK(!clock.has_passed(10_ba, {.batch = 24}));
}

TEST_CASE("each schedule follows its formula") {
  using namespace optim;
  const double high = (2 + std::sqrt(2)) / 4;  // (1 + cos 45 degrees) / 2
  const std::vector<std::pair<Scheduler, std::vector<double>>> cases = {
      {constant(0.5, 2_ba), {0.5, 0.5, 1}},
      {step(2_ba, 0.5), {1, 1, 0.5, 0.5, 0.25}},
      {multistep({1_ba, 1_ep}, 0.5), {1, 0.5, 0.5, 0.5, 0.25}},
      {exponential(1.0 / 16), {1, 0.5, 0.25, 0.125, 0.0625}},
      {optim::linear({.t_max = 40_sp, .alpha_i = 2, .alpha_f = 1}), {2, 1.75, 1.5, 1.25, 1, 1}},
      {cosine_annealing({.t_max = 0.5_dur}), {1, high, 0.5, 1 - high, 0, 0}},
      {polynomial(2, {.t_max = 1_ep}), {1, 0.5625, 0.25, 0.0625, 0}},
      {cosine_annealing_warm_restarts(2_ba, 2), {1, 0.5, 1, high, 0.5, 1 - high, 1}},
      {constant_with_warmup({2_ba, 0.5}, 2), {1, 1.5, 2, 2}},
      {multistep_with_warmup(2_ba, {3_ba}), {0, 0.5, 1, 0.1}},
      {linear_with_warmup(1_ep), {0, 0.25, 0.5, 0.75, 1, 0.75, 0.5, 0.25}},
      {cosine_annealing_with_warmup(0.5_dur), {0, 0.25, 0.5, 0.75, 1, high, 0.5, 1 - high}},
      {polynomial_with_warmup(4_ba), {0, 0.25, 0.5, 0.75, 1, 0.5625}},
      {product({step(1_ba, 0.5), constant(3)}), {3, 1.5}},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    INFO(i);
    CHECK(relative_error(factors(cases[i].first, std::ssize(cases[i].second)), cases[i].second) <
          1e-12);
  }
  CHECK(relative_error(factors(linear_with_warmup(4_ba), 4, 4_ba), {0, 0.25, 0.5, 0.75}) == 0);
  CHECK_ERROR(factors(linear_with_warmup(4_ba), 1, 100_sp), ValueError, "must share a unit");
  CHECK_ERROR(factors(step(0.01_dur), 1), ValueError, "at least one batch");
}

}  // namespace
}  // namespace stretto::testing
