// Time to accuracy: what a run records, its snapshots, and the report.
#include "tests/cli/workplace.h"
#include "trainer/checkpoint/records.h"

namespace stretto::testing {
namespace {

// It gains 0.1 of accuracy in each `pace` seconds of training, and measuring takes as long again.
void write_run(const Workplace& work, const std::string& name, const std::string& recipe,
               double pace, int steps) {
  std::string lines;
  for (int i = 1; i <= steps; ++i)
    lines +=
        formatted(R"({{"batch":{},"train_s":{},"wall_s":{},"train/loss":{},"eval/accuracy":{}}})"
                  "\n",
                  i, i * pace, 2 * i * pace, 1.0 / i, i / 10.0);
  detail::make_folder(work / name);
  work.write(name + "/metrics.jsonl", lines + R"({"batch":99,"tra)");
  work.write(name + "/config.yaml", recipe);
}

TEST_CASE("scored snapshots give what evaluation in line gives, and the same thresholds") {
  const Workplace work;
  const std::string common =
      "train small.yaml eval_interval=3ba 'algorithms=[{name: ema, half_life: 2ba}]' "
      "'time_to_accuracy={thresholds: [0.5, 2], times: [0, 1e9]}' ";
  REQUIRE(work.run(common + "save_folder=line").status == 0);
  REQUIRE(work.run(common + "save_folder=later eval_mode=snapshots").status == 0);
  CHECK(detail::read_curves(work / "later").at("eval/loss").size() == 1);
  work.check_refused("report line later", "stretto score later");
  REQUIRE(work.run("score later").status == 0);
  const auto by_batch = [&](const char* run) {
    std::map<int64_t, double> losses;
    for (const auto& [time, value] : detail::Curve(detail::read_curves(work / run).at("eval/loss")))
      losses[time.batch] = value;
    return losses;
  };
  CHECK(by_batch("line").size() > 3);
  CHECK(by_batch("later") == by_batch("line"));

  const detail::Json goal = detail::parse_json(work.read("later/time_to_accuracy.json"));
  const detail::Curve accuracy = detail::read_curves(work / "line").at("eval/accuracy");
  const auto first = std::find_if(accuracy.begin(), accuracy.end(),
                                  [](const auto& point) { return point.value >= 0.5; });
  CHECK(goal["thresholds"][0]["batch"].get<int64_t>() == first->time.batch);
  CHECK_FALSE(goal["thresholds"][1]["reached"].get<bool>());
  CHECK(goal["times"][0]["by_train_s"].is_null());
  CHECK(goal["times"][1]["by_wall_s"].get<double>() == accuracy.back().value);

  work.run(
      "train small.yaml eval_interval=3ba 'algorithms=[{name: ema, half_life: 2ba}]' "
      "time_to_accuracy.thresholds=0.5 time_to_accuracy.stop=true save_folder=stopped");
  CHECK(number_in(work.read("stopped/summary.json"), "batch") == first->time.batch);
  work.check_refused("score line", "no snapshots");
  work.check_refused("train small.yaml 'time_to_accuracy={metric: eval/acc, thresholds: 1}'",
                     "no metric 'eval/acc'");
  work.check_refused("train small.yaml eval_mode=rank", "mpirun");
  work.check_refused("train small.yaml parallel.strategy=gossip parallel.shard_optimizer=true",
                     "all_reduce");
}

TEST_CASE(
    "the report has medians over seeds, speed-ups and costs, and says what was never reached") {
  const Workplace work;
  write_run(work, "slow", "{seed: 0, lr: 1}", 360, 9);
  for (const int seed : {1, 2, 3})
    write_run(work, formatted("<b>fast{}", seed), formatted("{{seed: {}, lr: 2}}", seed),
              45.0 * seed, 5);
  const std::string command =
      "report slow '<b>fast1' '<b>fast2' '<b>fast3' --thresholds 0.5,0.8 --price 3";
  const std::vector<std::string> lines = split_text(work.run(command + " --json").out, '\n');
  REQUIRE(lines.size() >= 4);
  CHECK(number_in(lines[0], "cost") == 3);
  for (const auto& [key, value] : {std::pair("train_s", 450),
                                   {"wall_s", 900},
                                   {"min_train_s", 225},
                                   {"max_train_s", 675},
                                   {"speed_up", 4},
                                   {"seeds", 3}})
    CHECK(number_in(lines[1], key) == value);
  CHECK(contains(lines[3], R"("reached":0,"train_s":null)"));
  CHECK(contains(work.run(command).out, "not reached"));
  const std::string page = work.read("report.html");
  CHECK((contains(page, "&#60;b&#62;fast1") && contains(page, "<polyline")));
  CHECK_FALSE((contains(page, "<b>") || contains(page, "http") || contains(page, "nan")));
  work.check_refused("report slow --metric eval/f1", "eval/accuracy");
  work.check_refused("report nowhere", "not a run folder");
}

}  // namespace
}  // namespace stretto::testing
