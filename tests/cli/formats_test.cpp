// What earlier releases wrote must keep opening. Never make these fixtures again.
#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

TEST_CASE("a run folder of format 1 predicts, evaluates and resumes to the end that it had") {
  const Workplace work;
  work.shell(formatted("cp -r '{}'/. .", fixture_path("format-1")));
  const std::string summary = work.read("run/summary.json");
  const std::string own_data = " data.train=points.csv --json";
  CHECK(number_in(work.run("eval run" + own_data).out, "eval/loss") ==
        doctest::Approx(number_in(summary, "eval/loss")).epsilon(1e-4));
  CHECK(load_run(work / "run").predict(work / "points.csv").size() == 40);
  CHECK(work.run("report run --thresholds 0.5").status == 0);

  const Outcome resumed = work.run(
      "train run/config.yaml save_folder=again load_path=run/checkpoints/ep1-ba6.safetensors" +
      own_data);
  REQUIRE_MESSAGE(resumed.status == 0, resumed.err);
  const NamedTensors weights = load_safetensors(work / "again/model.safetensors");
  for (const auto& [name, values] : load_safetensors(work / "run/model.safetensors"))
    CHECK_MESSAGE(relative_error(weights.at(name), values, 1) < 1e-4, name);
}

}  // namespace
}  // namespace stretto::testing
