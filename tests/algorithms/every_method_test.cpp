// Each method, each pair, and Composer's sets, through whole runs.
#include <set>

#include "recipes/sections.h"
#include "tests/algorithms/method_runs.h"
#include "tests/cli/workplace.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

// Each part starts from nothing but the folder, as a new process would.
void check_resumes(Problem problem, const std::vector<Method>& methods, const Trained& unbroken) {
  const TemporaryFolder folder;
  Trained joined;
  for (const int64_t stop : {1, 4, 5, 99}) {
    TrainerOptions options = method_run(problem, methods);
    options.save_folder = folder / "run";
    options.autoresume = true;
    options.callbacks = {pause_at(stop)};
    Trained part = trained(options);
    part.losses.insert(part.losses.begin(), joined.losses.begin(), joined.losses.end());
    joined = part;
  }
  CHECK(largest_difference(joined, unbroken) == 0);
}

TEST_SUITE_BEGIN("methods");

TEST_CASE("the table has Composer's 27 methods, and five more") {
  std::set<std::string> tested;
  for (const Method& method : every_method()) tested.insert(method.name);
  CHECK(tested.size() == 32);
  CHECK(std::ranges::distance(recipe::builtin_catalogue().algorithms) == std::ssize(tested));
}

TEST_CASE("each method acts, resumes mid-epoch bit for bit, and is blind to microbatches") {
  for (const Method& method : every_method()) {
    for (const Problem problem : method.problems) {
      INFO(method.name, " on problem ", static_cast<int>(problem));
      const Trained unbroken = trained(method_run(problem, {method}));
      CHECK(std::isfinite(unbroken.eval_loss));
      const bool keeps_the_maths =
          method.name == "channels_last" || method.name == "low_precision_layernorm";
      CHECK((largest_difference(unbroken, trained(method_run(problem, {}))) < 1e-6) ==
            keeps_the_maths);
      check_resumes(problem, {method}, unbroken);

      TrainerOptions split = method_run(problem, {method}, false);
      split.microbatch_size = 4;
      CHECK(largest_difference(trained(split), trained(method_run(problem, {method}, false))) <
            1e-3);
    }
  }
}

TEST_CASE("Composer's mild, medium and hot sets train and resume") {
  const auto set = [](const char* smoothing, const char* resizing, std::vector<Method> more) {
    more.insert(more.begin(), {{"blurpool", "min_channels: 4"},
                               {"channels_last"},
                               {"ema", "half_life: 4ba, update_interval: 2ba"},
                               {"label_smoothing", smoothing},
                               {"progressive_resizing", resizing}});
    return more;
  };
  for (const std::vector<Method>& methods :
       {set("smoothing: 0.08", "delay_fraction: 0.4", {}),
        set("smoothing: 0.1", "delay_fraction: 0.4", {{"mixup"}, {"sam", "rho: 0.5, interval: 3"}}),
        set("smoothing: 0.13", "initial_scale: 0.6, delay_fraction: 0.2",
            {{"mixup", "alpha: 0.25"},
             {"sam", "rho: 0.5, interval: 2"},
             {"colout", "p_row: 0.05, p_col: 0.05"},
             {"randaugment", "depth: 1"},
             {"stochastic_depth", "drop_rate: 0.1, stochastic_method: sample"}})}) {
    const Trained unbroken = trained(method_run(Problem::images, methods));
    CHECK(std::isfinite(unbroken.eval_loss));
    check_resumes(Problem::images, methods, unbroken);
  }
}

TEST_CASE(
    "a run with surgery and an average evaluates, predicts and resumes from its folder alone") {
  const Workplace place;
  const Outcome training = place.run(
      "train small.yaml model=resnet9 model.width=4 save_folder=run --json "
      "'algorithms=[blurpool,{name: squeeze_excite, min_channels: 8},{name: factorize, "
      "min_channels: 16},{name: ema, half_life: 3ba}]'");
  REQUIRE_MESSAGE(training.status == 0, training.err);
  CHECK(number_in(place.run("eval run --json").out, "eval/loss") ==
        doctest::Approx(number_in(training.out, "eval/loss")));
  const Outcome more = place.run(
      "train small.yaml model=resnet9 model.width=4 load_path=run max_duration=3ep "
      "save_folder=more");
  CHECK_MESSAGE(more.status == 0, more.err);
  CHECK(load_run(place / "more").module.num_parameters() ==
        load_run(place / "run").module.num_parameters());
}

TEST_SUITE_END();

TEST_CASE("every pair of methods trains, or is one of the four that are refused" *
          doctest::test_suite("long")) {
  const std::vector<Method>& methods = every_method();
  int64_t pairs = 0;
  for (const Method& a : methods) {
    for (const Method& b : methods) {
      for (const Problem problem : a.problems) {
        if (a.name >= b.name ||
            std::find(b.problems.begin(), b.problems.end(), problem) == b.problems.end())
          continue;
        INFO(a.name, " and ", b.name, " on problem ", static_cast<int>(problem));
        const TrainerOptions options =
            ++pairs % 2 == 0 ? method_run(problem, {a, b}) : method_run(problem, {b, a});
        if (a.name + b.name == "cutmixmixup" || a.name + b.name == "emaswa" ||
            a.name + b.name == "layer_freezinglora" ||
            a.name + b.name == "label_smoothingsampled_softmax")
          CHECK_ERROR(Trainer(options), ValueError, "can't go together");
        else CHECK(std::isfinite(trained(options).eval_loss));
      }
    }
  }
  CHECK(pairs > 300);
}

}  // namespace
}  // namespace stretto::testing
