// From a user's own table, sentences and photos to a model that is judged, tuned and handed over.

#include "base/json.h"
#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

constexpr const char* kChurn =
    "tabular data.train=churn.csv data.label=left loggers=[] max_duration=8ep ";

// One customer in five leaves, which only the plan tells. A note would run as a formula or a
// script.
void write_churn(const Workplace& work) {
  work.write("churn.csv", table_of("note,plan,joined,noise,left", 200, [](int i) {
               return formatted("=<b>{},{},2024-01-{:02},{},{}", i,
                                i % 5 == 0 || i == 3 || i == 4 ? "trial" : "paid", 1 + i % 28,
                                i * 7 % 11, i % 5 == 0 ? "yes" : "no");
             }));
}

std::string job_output(const Workplace& work, const std::string& arguments) {
  const Outcome outcome = work.run(arguments);
  REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
  return outcome.out;
}

TEST_CASE("a table's scores come beside the baseline's, and say which weights they are") {
  const Workplace work;
  write_churn(work);
  const std::string printed = work.train(kChurn + std::string("--json"));
  CHECK(number_in(printed, "baseline/accuracy") == 0.8);
  CHECK(number_in(printed, "eval/roc_auc") > 0.95);
  check_says(printed, R"("weights":"the best by eval/loss, from batch )");
  check_says(printed, "also chose the best weights");
  const std::string again = job_output(work, "eval runs/tabular --json");
  CHECK(number_in(again, "eval/loss") == number_in(printed, "eval/loss"));
  check_says(again, "also chose");
  work.write("other.csv", work.read("churn.csv"));
  CHECK_FALSE(contains(job_output(work, "eval runs/tabular data.eval=other.csv"), "also chose"));
  CHECK(number_in(job_output(work, "eval runs/tabular threshold=0.999999 --json"),
                  "eval/accuracy") == 0.8);

  const std::string blind = work.train(kChurn + std::string("data.exclude=plan max_duration=1ep"));
  check_says(blind, "no better than the 0.8 of always answering 'no'");
}

TEST_CASE("class weights are settled from the training rows, or refused") {
  const Workplace work;
  write_churn(work);
  work.train(kChurn + std::string("class_weights=balanced"));
  const std::string saved = work.read("runs/tabular/config.yaml");
  check_says(saved, "0.625");  // 160 rows over 2 classes of 128 and 32
  check_says(saved, "2.5");
  job_output(work, "eval runs/tabular");
  work.check_refused("train " + std::string(kChurn) + "'class_weights={maybe: 2}'",
                     "unknown class 'class_weights.maybe'");
  work.check_refused(
      "train tabular data.train=ratings.csv data.label=rating class_weights=balanced",
      "no classes");
  work.check_refused("train tabular data.train=ratings.csv data.label=rating threshold=0.3",
                     "threshold must be left out");
}

TEST_CASE("predictions keep their rows' columns, from a file, a pipe or a checkpoint") {
  const Workplace work;
  write_churn(work);
  work.train(kChurn + std::string("keep_best=false"));
  job_output(work, "predict runs/tabular churn.csv --output all.csv");
  const std::vector<std::string> lines = split_text(work.read("all.csv"), '\n');
  CHECK(lines.at(0) == "note,plan,joined,noise,left,prediction,score_no,score_yes");
  CHECK(lines.at(200).starts_with("'=<b>199,paid,2024-01-04,7,no,no,0.9"));
  CHECK(work.shell("cat churn.csv | '" STRETTO_PROGRAM "' predict runs/tabular --format csv").out ==
        work.read("all.csv"));
  CHECK(job_output(
            work, "predict runs/tabular/checkpoints/ep8-ba40.safetensors churn.csv --format csv") ==
        work.read("all.csv"));

  work.write(
      "new.jsonl",
      R"({"id": [7], "plan": "trial", "joined": "2024-02-01", "noise": 1, "prediction": "é"})");
  job_output(work, "predict runs/tabular new.jsonl --output new-out.jsonl --threshold 0.01");
  const detail::Json row = detail::parse_json(work.read("new-out.jsonl"));
  CHECK(row["id"] == detail::Json{7});
  CHECK(row["prediction"] == "é");
  CHECK(row["prediction_new"] == "yes");
  CHECK(row["scores"]["no"].get<double>() + row["scores"]["yes"].get<double>() ==
        doctest::Approx(1));
  job_output(work, "predict runs/tabular new.jsonl --output accented.csv");
  CHECK(work.read("accented.csv").starts_with("\uFEFFid,"));
}

TEST_CASE("a file with no header is recognised by a number for its label") {
  const Workplace work;
  work.write("plain.data", table_of("3, b, high", 60, [](int i) {
               return formatted("{}, {}, {}", i % 4, i % 3 == 0 ? "a" : "b",
                                i % 3 == 0 ? "low" : "high");
             }));
  work.write("dotted.data", "| a title\n2, a, low.\n1, b, high.\n");
  const std::string printed = work.train(
      "tabular data.train=plain.data data.eval=dotted.data data.label=2 loggers=[] "
      "max_duration=20ep --json");
  check_says(printed, "taken as 2 classes: high, low.");
  CHECK(number_in(printed, "eval/accuracy") == 1);
}

TEST_CASE("a run's page shows its mistakes as text, and several runs' their differences") {
  const Workplace work;
  work.write("odd.csv", table_of("<i>x,label", 100, [](int i) {
               return formatted("{},{}", i % 3, i % 7 < 3 ? "<b>" : "c");
             }));
  for (const char* rate : {"0.01", "0.02"})
    work.train(
        formatted("tabular data.train=odd.csv loggers=[] max_duration=2ep optimizer.lr={}", rate));
  std::remove((work / "odd.csv").c_str());
  job_output(work, "report runs/tabular");
  const std::string page = work.read("report.html");
  for (const char* part : {"Confusion matrix", "Most confident mistakes", "&#60;i&#62;x = ", "ROC",
                           "always answering &#39;c&#39;"})
    check_says(page, part);
  CHECK_FALSE(contains(page, "<b>"));
  const std::string both = job_output(work, "report runs/tabular runs/tabular-2 --by step");
  CHECK(split_text(both, '\n').at(1).ends_with("optimizer.lr"));
  check_says(work.read("report.html"), ">steps<");
}

TEST_CASE("a sweep ranks its runs, passes over one that fails, and goes on where it stopped") {
  const Workplace work;
  write_churn(work);
  const std::string command = "sweep " + std::string(kChurn) +
                              "data.exclude=[note,noise] --folds 2 --metric eval/loss --json ";
  const Outcome first = work.run(command + "optimizer.lr=[1e-9,-1,1e-2]");
  REQUIRE_MESSAGE(first.status == 0, first.err);
  const std::vector<std::string> ranking = split_text(first.out, '\n');
  check_says(ranking.at(0), R"("optimizer.lr":"1e-2")");
  check_says(ranking.at(2), R"("failure":"optimizer)");
  const std::string run = "runs/tabular-sweep/optimizer.lr=1e-2,fold=";
  const auto loss_of = [&](const char* fold) {
    return number_in(work.read(run + fold + "/summary.json"), "eval/loss");
  };
  CHECK(number_in(ranking[0], "eval/loss") == doctest::Approx((loss_of("0") + loss_of("1")) / 2));

  std::remove((work / (run + "1/summary.json")).c_str());
  const Outcome second = work.run(command + "optimizer.lr=[1e-2,1e-9,-1]");
  check_says(second.err, "fold=0 has finished already");
  check_says(second.err, "Resuming after batch");
  CHECK(second.out == first.out);
  check_says(job_output(work, "report runs/tabular-sweep"), "1e-9,fold=1");
  work.check_refused(command + "optimizer.lr=[1] seed=1 save_folder=runs/tabular-sweep",
                     "Choose another save_folder");
  work.check_refused("sweep " + std::string(kChurn), "nothing to sweep");
  work.check_refused("sweep " + std::string(kChurn) + "optimizer.rate=[1,2]", "unknown key");
}

TEST_CASE("the rate finder suggests a rate that trains, and leaves no run") {
  const Workplace work;
  const double rate = number_in(job_output(work, "find-lr small.yaml --json"), "suggested_lr");
  check_says(work.read("find-lr.html"), "<polyline");
  CHECK_FALSE(exists(work / "runs"));
  CHECK(number_in(work.train(formatted("small.yaml optimizer.lr={} max_duration=6ep --json", rate)),
                  "eval/accuracy") > 0.9);
}

std::string from_tiny_encoder(const char* family) {
  return formatted(
      " model.pretrained=null model.config={}/config.json model.tokenizer={} optimizer.lr=2e-2 "
      "model.dropout=0 precision=fp32 loggers=[] data.max_length=32 ",
      fixture_path("encoders/") + family, fixture_path("encoders/unigram"));
}

TEST_CASE("a tagger learns entities, finds them in plain text, and still does so once exported") {
  const Workplace work;
  std::string text;
  for (int i = 0; i < 80; ++i)
    text += i % 2 == 0 ? "the\tO\nWork\tB-doc\nLicense\tI-doc\n.\tO\n\n"
                       : "to\tO\nany\tO\nWork\tB-doc\n\n";
  work.write("train.txt", text);
  const std::string printed =
      work.train("finetune-entities data.train=train.txt max_duration=15ep --json" +
                 from_tiny_encoder("roberta"));
  CHECK(number_in(printed, "eval/entity_f1") == 1);
  CHECK(number_in(printed, "baseline/entity_f1") == 0);
  work.write("new.txt", "the  Work License.\n");
  const std::string found = job_output(work, "predict runs/finetune-entities new.txt --json");
  check_says(found, R"("start":5,"text":"Work License","type":"doc")");
  CHECK(job_output(work, "predict runs/finetune-entities train.txt")
            .starts_with("Work License (doc)\tthe Work License .\nWork (doc)"));
  job_output(work, "export runs/finetune-entities tagger");
  CHECK(job_output(work, "predict tagger new.txt --json") == found);
}

TEST_CASE("an embedder learns which texts match, and keeps its pooling when exported") {
  const Workplace work;
  const std::array words = {"the", "Work", "License", "any", "You", "of", "such", "or"};
  work.write("pairs.csv", table_of("question,answer", 160, [&](int i) {
               return formatted("{} ,{} in", words.at(i % 8), words.at((i + 3) % 8));
             }));
  const std::string printed = work.train(
      "finetune-embeddings data.train=pairs.csv max_duration=25ep model.pooling=max --json" +
      from_tiny_encoder("modernbert"));
  CHECK(number_in(printed, "eval/accuracy") > 0.9);
  const std::string rows =
      job_output(work, "predict runs/finetune-embeddings pairs.csv --text answer --format csv");
  CHECK(rows.starts_with("question,answer,embedding_0,"));
  job_output(work, "export runs/finetune-embeddings embedder");
  CHECK(job_output(work, "predict embedder pairs.csv --text answer --format csv") == rows);
  work.check_refused("predict embedder pairs.csv", "--text");
}

TEST_CASE("a ViT fine-tunes on folds of photos, and its page shows the pictures") {
  const Workplace work;
  for (int i = 0; i < 16; ++i) {
    detail::make_folder(work / formatted("photos/{}", i % 2));
    data::write_png(work / formatted("photos/{}/{}.png", i % 2, i),
                    full({3, 9, 9}, 100, DType::u8));
  }
  const std::string printed = work.train(
      "finetune-images data.train=photos data.image_size=16 data.folds=4 data.fold=3 "
      "max_duration=2ep loggers=[] model.pretrained=" +
      fixture_path("encoders/dinov2"));
  check_says(printed, "on 12 samples");
  check_says(work.read("runs/finetune-images/config.yaml"), "classifier.*");
  job_output(work, "report runs/finetune-images");
  check_says(work.read("report.html"), "data:image/png;base64,iVBOR");
  job_output(work, "export runs/finetune-images backbone");
  CHECK(job_output(work, "predict backbone photos --format csv") ==
        job_output(work, "predict runs/finetune-images photos --format csv"));
}

}  // namespace
}  // namespace stretto::testing
