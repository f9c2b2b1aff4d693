// What earlier releases wrote must keep opening, and what they offered must remain. The expected
// values are each release's own, from tests/fixtures/record_release.py. Never make them again.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>

#include "base/json.h"
#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

// Instruction sets round differently, and a dozen steps of training compound that.
constexpr double kReleaseTolerance = 1e-4;

std::vector<std::string> recorded_releases() {
  std::vector<std::string> folders;
  for (const auto& entry : std::filesystem::directory_iterator(fixture_path(""))) {
    if (entry.path().filename().string().starts_with("release-")) folders.push_back(entry.path());
  }
  REQUIRE(!folders.empty());
  return folders;
}

std::vector<detail::Json> rows_of_json(const std::string& text) {
  std::vector<detail::Json> rows;
  for (const std::string& line : split_text(text, '\n')) rows.push_back(detail::parse_json(line));
  return rows;
}

// Calls `check` in a copy of each recorded run's folder, as if the release had trained there.
void for_each_released_run(const std::function<void(const Workplace&)>& check) {
  for (const std::string& release : recorded_releases()) {
    for (const auto& entry : std::filesystem::directory_iterator(release + "/runs")) {
      const std::string folder = entry.path();
      INFO(folder);
      const Workplace work;
      work.shell(formatted("cp -r '{}'/. . && sed -i 's|@FOLDER@|{}|' run/config.yaml", folder,
                           std::filesystem::canonical(work.path()).string()));
      check(work);
    }
  }
}

std::string output_of_success(const Workplace& work, const std::string& arguments) {
  const Outcome outcome = work.run(arguments);
  REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
  return outcome.out;
}

void check_released_predictions(const Run& run, const Workplace& work) {
  std::vector<Prediction> predictions;
  for (const char* name : {"new.csv", "new.png", "new.txt"}) {
    if (exists(work / name)) predictions = run.predict(work / name);
  }
  const std::vector<detail::Json> expected = rows_of_json(work.read("predicted.jsonl"));
  REQUIRE(predictions.size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(predictions[i].label == expected[i].at("label").get<std::string>());
    CHECK(relative_error(tensor(predictions[i].scores),
                         expected[i].at("scores").get<std::vector<double>>()) < kReleaseTolerance);
  }
}

// The losses of training and of evaluation, in the order that they were logged.
std::vector<double> losses_logged_in(const Workplace& work, const std::string& run) {
  std::vector<double> losses;
  for (const detail::Json& row : rows_of_json(work.read(run + "/metrics.jsonl"))) {
    for (const char* key : {"train/loss", "eval/loss"}) {
      if (row.contains(key)) losses.push_back(row.at(key).get<double>());
    }
  }
  return losses;
}

void check_same_training(const Workplace& work, const std::string& run,
                         const std::string& released) {
  CHECK(relative_error(tensor(losses_logged_in(work, run)), losses_logged_in(work, released)) <
        kReleaseTolerance);
  const NamedTensors weights = load_safetensors(work / (run + "/model.safetensors"));
  const NamedTensors expected = load_safetensors(work / (released + "/model.safetensors"));
  CHECK(weights.size() == expected.size());
  for (const auto& [name, values] : expected) {
    INFO(name);
    REQUIRE(weights.contains(name));
    CHECK(relative_error(weights.at(name), values, 1) < kReleaseTolerance);
  }
}

// One spelling for each YAML value, so that 1e-3 equals 0.001, and '*' equals *.
std::string canonical_yaml(const YAML::Node& node) {
  if (node.IsNull()) return "null";
  if (double number = 0; node.IsScalar())
    return YAML::convert<double>::decode(node, number) ? formatted("{}", number) : node.Scalar();
  std::vector<std::string> items;
  for (const auto& item : node) {
    items.push_back(node.IsMap() ? item.first.Scalar() + ": " + canonical_yaml(item.second)
                                 : canonical_yaml(item));
  }
  if (node.IsSequence()) return "[" + join(items) + "]";
  std::sort(items.begin(), items.end());
  return "{" + join(items) + "}";
}

std::string canonical_default(const detail::Json& value) {
  if (value.is_null()) return "(required)";
  std::string text = value.get<std::string>();
  try {
    return canonical_yaml(YAML::Load(text));
  } catch (const YAML::Exception&) {
    return text;  // such as a bare *
  }
}

void check_listing_remains(const Workplace& work, const detail::Json& released) {
  const std::string command = "list " + released.at("list").get<std::string>();
  INFO(command);
  const bool lists_names = released.contains("names");
  detail::Json today = detail::Json::object();
  for (const detail::Json& row : rows_of_json(output_of_success(work, command + " --json")))
    today[row.at(lists_names ? "name" : "key").get<std::string>()] = row;

  if (lists_names) {
    for (const std::string& name : released.at("names").get<std::vector<std::string>>())
      CHECK_MESSAGE(today.contains(name), name, " is gone");
    return;
  }
  for (const auto& item : released.at("defaults").items()) {
    const std::string& key = item.key();
    INFO(key);
    CHECK(today.contains(key));
    // A key that was required may gain a default.
    if (today.contains(key) && !item.value().is_null())
      CHECK(canonical_default(today[key].at("default")) == canonical_default(item.value()));
  }
}

TEST_SUITE_BEGIN("releases");

TEST_CASE("a release's runs open, and score, predict and generate as they did") {
  for_each_released_run([](const Workplace& work) {
    const Run run = load_run(work / "run");
    if (exists(work / "predicted.jsonl")) check_released_predictions(run, work);
    if (exists(work / "generated.txt"))
      CHECK(output_of_success(work, "generate run --prompt 'the sky' --max-tokens 12 --seed 3") ==
            work.read("generated.txt"));
    CHECK(number_in(output_of_success(work, "eval run --json"), "eval/loss") ==
          doctest::Approx(number_in(work.read("run/summary.json"), "eval/loss"))
              .epsilon(kReleaseTolerance));
  });
}

TEST_CASE("a release's runs resume from the middle of an epoch to the end that they had") {
  for_each_released_run([](const Workplace& work) {
    work.shell("cp -r run released && rm run/model.safetensors run/summary.json");
    output_of_success(work, "train recipe.yaml autoresume=true");
    check_same_training(work, "run", "released");
    // A fresh start would give the same losses, but not the release's times in the log.
    CHECK(split_text(work.read("run/metrics.jsonl"), '\n').at(6) ==
          split_text(work.read("released/metrics.jsonl"), '\n').at(6));
  });
}

TEST_CASE("a release's config.yaml trains from its seed to the same losses and weights") {
  for_each_released_run([](const Workplace& work) {
    output_of_success(work, "train run/config.yaml save_folder=again");
    check_same_training(work, "again", "run");
  });
}

TEST_CASE("a release's recipes, entries, keys and defaults remain") {
  CHECK(canonical_default("[1e-3, '*', {b: 1, a: ~}]") == "[0.001, *, {a: null, b: 1}]");
  const Workplace work;
  for (const std::string& release : recorded_releases()) {
    for (const detail::Json& row : rows_of_json(detail::read_file(release + "/listings.jsonl")))
      check_listing_remains(work, row);
  }
}

TEST_CASE("a release's commands and flags remain") {
  const Workplace work;
  for (const std::string& release : recorded_releases()) {
    for (const detail::Json& row : rows_of_json(detail::read_file(release + "/commands.jsonl"))) {
      const std::string command = row.at("command").get<std::string>();
      const std::string help = output_of_success(work, command + " --help");
      CHECK(contains(help, "stretto " + command));
      for (const std::string& flag : row.at("flags").get<std::vector<std::string>>())
        CHECK_MESSAGE(contains(help, flag + " "), command, " has lost ", flag);
    }
  }
}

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

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
