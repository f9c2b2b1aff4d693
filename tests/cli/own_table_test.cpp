// A table of one's own, from training to predictions.
#include <algorithm>

#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// The cost is 3 times the weight.
std::string parcels(int rows, double least, double most) {
  RandomStream draws(rows);
  return table_of("weight,cost", rows, [&](int /*row*/) {
    const double weight = least + (most - least) * draws.uniform();
    return formatted("{:.2f},{:.2f}", weight, 3 * weight);
  });
}

// The inputs say nothing about the label.
std::string noise(int rows, const char* rare = "1", const char* common = "0", double share = 0.5) {
  RandomStream draws(1);
  return table_of("a,b,label", rows, [&](int /*row*/) {
    const std::array values{draws.uniform(), draws.uniform(), draws.uniform()};
    return formatted("{:.3f},{:.3f},{}", values[0], values[1], values[2] < share ? rare : common);
  });
}

const std::string kTabular = "tabular threads=1 'loggers=[]' data.train=t.csv ";

TEST_CASE("eval scores the rows that were held out, or refuses") {
  const Workplace work;
  work.write("t.csv", noise(200));
  const double loss =
      number_in(work.train(kTabular + "max_duration=2ep save_folder=run --json"), "eval/loss");
  work.shell("cp t.csv moved.csv");
  work.write("t.csv", noise(201));
  work.check_refused("eval run", "the training data has changed");
  CHECK(number_in(work.run("eval run data.train=moved.csv --json").out, "eval/loss") == loss);
  work.check_refused("eval run data.train=moved.csv data.eval_fraction=0.9",
                     "data.eval_fraction is not what it was");
  CHECK(work.run("eval run data.eval=t.csv").status == 0);
}

TEST_CASE("eval honours load_path, and refuses the keys that it can't honour") {
  const Workplace work;
  work.write("t.csv", parcels(100, 1, 20));
  work.train(kTabular +
             "data.label=cost max_duration=6ba eval_interval=3ba save_interval=3ba save_folder=run "
             "save_num_checkpoints_to_keep=-1 "
             "'algorithms=[{name: ema, half_life: 2ba}]'");
  const std::string log = work.read("run/metrics.jsonl");
  CHECK(number_in(work.run("eval run load_path=run/checkpoints/ep0-ba3.safetensors --json").out,
                  "eval/loss") == number_in(log, "eval/loss"));
  work.check_refused("eval run load_path=absent.safetensors", "absent.safetensors");
  for (const std::string key :
       {"optimizer.lr=1", "max_duration=1ep", "model.dropout=0.5", "data.window=3"})
    work.check_refused("eval run " + key, key.substr(0, key.find('=')));
  work.write("other.csv", "weight,price\n10,30\n");
  CHECK(work.run("eval run data.eval=other.csv data.label=price").status == 0);
}

TEST_CASE("weights that are loaded bring their scaling and their classes") {
  const Workplace work;
  work.write("t.csv", parcels(100, 1, 20));
  work.write("later.csv", parcels(50, 15, 20));
  work.write("new.csv", "weight\n5\n");
  work.train(kTabular + "data.label=cost save_folder=first");
  work.shell("cp first/model.safetensors alone.safetensors");
  const std::string still = "load_weights_only=true optimizer.lr=1e-9 max_duration=1ep ";
  work.train(kTabular + still +
             "data.label=cost data.train=later.csv load_path=alone.safetensors save_folder=second");
  CHECK(number_in(work.run("predict second new.csv --json").out, "label") ==
        doctest::Approx(number_in(work.run("predict first new.csv --json").out, "label"))
            .epsilon(1e-4));
  work.write("other.csv", "height,cost\n1,1.5\n2,2.5\n3,3.5\n");
  work.check_refused(
      "train " + kTabular + still + "data.label=cost data.train=other.csv load_path=first",
      "trained on the columns weight");

  const auto kinds = [](const char* low) {
    return table_of("x,label", 60,
                    [&](int i) { return formatted("{},{}", i % 2, i % 2 == 0 ? low : "mid"); });
  };
  work.write("t.csv", kinds("low"));
  work.train(kTabular + "save_folder=third");
  work.write("t.csv", kinds("under"));
  check_says(work.train(kTabular + still + "load_path=third save_folder=fourth"),
             "starts anew for 1 of the data's 2");
  CHECK(equal(
      load_safetensors(work / "third/model.safetensors").at("classifier.weight")[1].to(DType::bf16),
      load_safetensors(work / "fourth/model.safetensors")
          .at("classifier.weight")[0]
          .to(DType::bf16)));
  work.check_refused("train " + kTabular + "load_path=third max_duration=50ep",
                     "its classes are low, mid");
}

TEST_CASE("Unix times are learned and printed to the second") {
  const Workplace work;
  work.write("t.csv", table_of("x,label", 200, [](int i) {
               return formatted("{},{}", i * 37 % 100 / 10.0, 1'760'011'200 + i * 37 % 100 * 3);
             }));
  const double error = number_in(work.train(kTabular + "save_folder=run --json"), "eval/rmse");
  CHECK((error > 0 && error < 3));
  CHECK(std::abs(std::stod(work.run("predict run " + work.write("new.csv", "x\n5\n")).out) -
                 1'760'011'350) < 3);
}

TEST_CASE("F1's class can be named, and the final training scores are a whole epoch's") {
  const Workplace work;
  work.write("t.csv", noise(300, "fault", "ok", 0.1));
  const std::string still =
      kTabular + "model.members=1 max_duration=3ep optimizer.lr=0 data.eval=t.csv --json ";
  const std::string said = work.train(still + "metrics=[f1]");
  check_says(said, "f1 is that of the class 'ok'");
  check_says(said, R"("train_over":"the last epoch")");
  for (const std::string name : {"f1", "loss", "accuracy"})
    CHECK(number_in(said, "train/" + name) == doctest::Approx(number_in(said, "eval/" + name)));
  CHECK(number_in(work.train(kTabular +
                             "max_duration=5ep --json 'metrics=[{name: f1, positive: fault}]'"),
                  "eval/f1") == 0);
  work.check_refused("train " + kTabular + "'metrics=[{name: f1, positive: bad}]'",
                     "one of the classes: fault, ok");
}

TEST_CASE("a run says why it stopped early, can keep its best, and warns of a half-life too long") {
  const Workplace work;
  work.write("t.csv", noise(60));
  const std::string overfitting = kTabular +
                                  "keep_best=false scheduler=constant optimizer.lr=0.02 "
                                  "eval_interval=1ep max_duration=200ep --json ";
  const std::string last =
      work.train(overfitting + "'callbacks=[{name: early_stopper, patience: 15ep}]'");
  check_says(last, "Stopping early: eval/loss has not improved");
  check_says(last, "The last weights are kept; for the best, set keep_best");
  work.train(
      overfitting +
      "save_folder=best 'callbacks=[{name: early_stopper, patience: 15ep, keep_best: true}]'");
  double best = INFINITY;
  for (const std::string& line : split_text(work.read("runs/tabular/metrics.jsonl"), '\n'))
    best = contains(line, "eval/loss") ? std::min(best, number_in(line, "eval/loss")) : best;
  CHECK(best < number_in(last, "eval/loss"));
  CHECK(number_in(work.run("eval best --json").out, "eval/loss") == best);
  check_says(work.train(kTabular + "algorithms=[ema]"),
             "ema: the half-life is too long for this run");
}

TEST_CASE("predict streams from a file or a pipe, and accounts for every row") {
  const Workplace work;
  work.write("t.csv", noise(60));
  work.train(kTabular + "max_duration=1ep save_folder=run");
  work.write("new.csv", noise(5000) + "oops,1,0\n");
  const Outcome stopped = work.run("predict run new.csv");
  CHECK(stopped.status == 2);
  CHECK(split_text(stopped.out, '\n').size() == 5000);
  CHECK(work.shell("head -5001 new.csv | '" STRETTO_PROGRAM "' predict run /dev/stdin").out ==
        stopped.out);
  check_says(work.run("predict run " + work.write("gap.csv", "a,b\n1,2\n,\n3,4\n,\n")).err,
             "1 empty row(s) among the others, the first on line 3");

  for (const std::string shape : {"data.window=7 data.stride=3", "data.window=2 data.stride=5"}) {
    work.train(kTabular + "max_duration=1ba save_overwrite=true save_folder=run " + shape);
    const Run run = load_run(work / "run");
    const std::vector<Prediction> streamed = run.predict(work.write("long.csv", noise(9000)));
    CHECK(std::ranges::equal(streamed, run.predict(run.table->read(work / "long.csv")),
                             [](const Prediction& a, const Prediction& b) {
                               return a.input == b.input && a.scores == b.scores;
                             }));
  }
}

TEST_CASE("users' text stays text, in a terminal and in a spreadsheet") {
  const Workplace work;
  work.write("t.csv", table_of("note,x,label", 40,
                               [](int i) { return i % 2 == 0 ? "a,1,=1+1" : "a,2,-5"; }));
  work.train(kTabular + "data.features=x max_duration=30ep save_folder=run");
  work.write("new.csv", "note,x\n\x1b[2J,1\n\"two\nlines\",1\n@cmd,2\n");
  CHECK(work.run("predict run new.csv").out ==
        "=1+1\t\\x1b[2J,1\n=1+1\t\"two\\nlines\",1\n-5\t@cmd,2\n");
  CHECK(work.run("predict run new.csv --output out.csv").status == 0);
  const data::Table written = data::read_table(work / "out.csv");
  REQUIRE(written.rows.size() == 3);
  CHECK(written.rows[0].cells[2] == "'=1+1");
  CHECK(written.rows[1].cells[0] == "two\nlines");
  CHECK(written.rows[2].cells[0] + " " + written.rows[2].cells[2] == "'@cmd -5");
  work.check_refused("predict run new.csv --output out.csv", "exists already");
  work.check_refused("predict run new.csv --output folder", "names a .csv, .tsv or .jsonl file");
  work.check_refused("predict run " + work.write("bad.csv", "x\n\x1b[2J\n"),
                     "'\\x1b[2J' is not a number");
}

TEST_CASE("a table larger than memory_limit trains within it, to the same weights" *
          doctest::test_suite("long")) {
  const Workplace work;
  const Variable cache("STRETTO_CACHE", work / "cache");
  work.write("t.csv", noise(600'000));
  work.train(kTabular + "max_duration=50ba eval_subset_num_batches=2 save_folder=free");
  work.train(kTabular +
             "max_duration=50ba eval_subset_num_batches=2 save_folder=capped memory_limit=4MiB");
  CHECK(same_tensors(load_safetensors(work / "free/model.safetensors"),
                     load_safetensors(work / "capped/model.safetensors")));
  CHECK(work.shell("ls -A cache").out.empty());
}

TEST_CASE("a table of 30,000 columns trains and predicts" * doctest::test_suite("long")) {
  const Workplace work;
  const auto cells = [](const std::string& prefix) {
    std::string text;
    for (int column = 0; column < 30'000; ++column) text += formatted("{}{},", prefix, column);
    return text;
  };
  work.write("t.csv", table_of(cells("x") + "label", 6, [&](int i) {
               return cells(std::to_string(i)) + std::to_string(i % 2);
             }));
  // A search through the names for each column would take minutes.
  CHECK(work.shell("ulimit -t 30 && '" STRETTO_PROGRAM "' train " + kTabular +
                   "max_duration=1ba model.hidden=[2] save_folder=run")
            .status == 0);
  CHECK(split_text(work.run("predict run t.csv").out, '\n').size() == 6);
}

TEST_CASE("every command obeys a run's memory_limit, or its own") {
  const Workplace work;
  work.write("t.csv", noise(20));
  work.train(kTabular +
             "model.hidden=[1200,1200] max_duration=1ba save_interval=0ep memory_limit=1GiB "
             "save_folder=run");
  work.shell("sed -i 's/^memory_limit:.*/memory_limit: 4MiB/' run/config.yaml");
  for (const std::string command : {"eval run", "predict run t.csv", "export run out"})
    check_says(work.run(command).err,
               "memory_limit is 4 MiB, and the model's weights alone need 6 MiB");
  CHECK(work.run("predict run t.csv --memory-limit 64MiB --threads 1").status == 0);
}

}  // namespace
}  // namespace stretto::testing
