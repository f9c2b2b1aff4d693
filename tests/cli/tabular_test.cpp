#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

// Two features of very different size. The class and the value both follow from them.
std::string measurements(int count) {
  RandomStream draws(count);
  std::string text = "mass,ratio,kind,price\n";
  for (int i = 0; i < count; ++i) {
    const double a = draws.uniform();
    const double b = draws.uniform();
    text += formatted("{:.1f},{:.6f},{},{:.1f}\n", 5000 + 1000 * a, b / 100,
                      a > b ? "heavy" : "light", 20'000 + 3000 * a - 1000 * b);
  }
  return text;
}

TEST_CASE("a moved tabular run predicts the same from the program and from the load_run example") {
  const Workplace work;
  work.write("train.csv", measurements(300));
  const Outcome trained = work.run(
      "train tabular data.train=train.csv data.label=kind 'data.features=[mass,ratio]' "
      "metrics=[f1] max_duration=15ep --json");
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK(number_in(trained.out, "eval/f1") > 0.9);
  work.shell("mv runs/tabular moved && mv train.csv other.csv");
  CHECK(number_in(work.run("eval moved data.eval=other.csv --json").out, "eval/accuracy") > 0.9);

  work.write("new.csv", "Ratio;Mass\r\n0,001;5900\r\n0,009;5100\r\n");
  const std::string expected = "heavy\t0,001;5900\nlight\t0,009;5100\n";
  CHECK(work.run("predict moved new.csv").out == expected);
  CHECK(work.shell("'" STRETTO_PREDICT_EXAMPLE "' moved new.csv").out == expected);
  CHECK(work.run("predict moved new.csv --json")
            .out.starts_with(R"({"input":"0,001;5900","label":"heavy","scores":[)"));
  work.check_refused("predict moved " + work.write("short.csv", "mass\n1\n"), "no column 'ratio'");
}

TEST_CASE("tabular regression answers in the label's own units") {
  const Workplace work;
  work.write("train.csv", measurements(300));
  const Outcome trained = work.run(
      "train tabular data.train=train.csv data.label=price 'data.features=[mass,ratio]' "
      "max_duration=15ep --json");
  CHECK(number_in(trained.out, "eval/rmse") < 100);  // the prices' deviation is about 900
  CHECK(std::abs(number_in(work.run("predict runs/tabular --json " +
                                    work.write("new.csv", "mass,ratio\n5500,0.005\n"))
                               .out,
                           "label") -
                 21'000) < 150);
}

TEST_CASE("windows of a series show what single rows can't") {
  const Workplace work;
  std::string text = "signal,label\n";
  for (int i = 0; i < 2000; ++i)
    text += formatted("{:.4f},{}\n", std::sin(i * (i / 200 % 2 == 0 ? 0.3 : 1.3)),
                      i / 200 % 2 == 0 ? "slow" : "fast");
  work.write("series.csv", text);
  const Outcome trained = work.run(
      "train tabular data.train=series.csv data.window=12 data.stride=4 'model.hidden=[8,8]' "
      "max_duration=15ep --json");
  CHECK(number_in(trained.out, "eval/accuracy") > 0.9);
  CHECK(split_text(work.run("predict runs/tabular series.csv").out, '\n').size() ==
        (2000 - 12) / 4 + 1);
}

TEST_CASE("movielens reaches an RMSE of 0.86 with either row-wise form" *
          doctest::test_suite("long") *
          doctest::skip(!exists(shared_data("movielens-latest-small")))) {
  const Workplace work;
  for (const char* moment : {"row", "element"}) {
    const Outcome trained =
        work.run(formatted("train movielens data.train={} optimizer.first_moment={} --json",
                           shared_data("movielens-latest-small/ratings.csv"), moment));
    CHECK(number_in(trained.out, "eval/rmse") <= 0.86);
  }
}

}  // namespace
}  // namespace stretto::testing
