// Good weights are never replaced by worse, and a run goes on only as what it was.
#include "tests/cli/workplace.h"
#include "tests/support/pictures.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

const std::string kRatings =
    "tabular data.train=ratings.csv data.label=rating callbacks=[] scheduler=constant threads=1 ";
const std::string kDiverging = "'optimizer={name: sgd, lr: 50}' ";

TEST_CASE("a run that diverges fails, and its checkpoint stays finite") {
  const Workplace work;
  const Outcome outcome =
      work.run("train " + kRatings + kDiverging +
               "save_interval=1ba save_num_checkpoints_to_keep=1 save_folder=run");
  CHECK(outcome.status == 1);
  check_says(outcome.err, "training diverged");
  CHECK(!exists(work / "run/summary.json"));
  for (const auto& [name, values] :
       load_safetensors(std::filesystem::directory_iterator(work / "run/checkpoints")->path())) {
    if (name.starts_with("model/")) CHECK(all(isfinite(values)).item<bool>());
  }
}

TEST_CASE("a run that is overwritten stays whole until the new one has finished") {
  const Workplace work;
  work.train(kRatings + "max_duration=1ep save_folder=run");
  const std::string predicted = work.run("predict run ratings.csv").out;
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(work.run("train " + kRatings + kDiverging +
                   "save_folder=run save_overwrite=true save_interval=1ba")
              .status == 1);
    CHECK(work.run("predict run/replaced-run ratings.csv").out == predicted);
  }
  work.check_refused("predict run ratings.csv", "The run before it is in");
  work.train(kRatings + "max_duration=1ep save_folder=run save_overwrite=true");
  CHECK(!exists(work / "run/replaced-run"));
}

TEST_CASE("a missing file switches off no guard of autoresume") {
  const Workplace work;
  work.train(kRatings + "max_duration=1ep save_folder=run");
  work.shell("rm run/config.yaml");
  work.check_refused("train " + kRatings + "save_folder=run autoresume=true optimizer.lr=1",
                     "no config.yaml");
  work.shell("rm -r run/summary.json run/checkpoints");
  work.check_refused("train " + kRatings + "save_folder=run autoresume=true",
                     "already holds a model.safetensors");
}

TEST_CASE("autoresume refuses data that has changed, of every kind") {
  const Workplace work;
  const Variable cache("STRETTO_CACHE", work / "cache");
  write_byte_pairs(work);
  write_classes(work / "photos", 4);
  work.write("book.txt", table_of("a book", 40, [](int i) { return formatted("line {}", i); }));
  const std::pair<std::string, std::string> changes[] = {
      {kRatings, "sed -i '2s/0.5/1.5/' ratings.csv"},
      {"small.yaml", "printf '\\003' | dd of=train-labels-idx1-ubyte bs=1 seek=8 conv=notrunc"},
      {"small.yaml data=image_folder data.train=photos data.image_size=4",
       "mv photos/red/1.JPEG photos/blue"},
      {"gpt2-tiny model.tokenizer=bpe 'model.config={n_embd: 8, n_head: 1, n_layer: 1}' "
       "data.train=book.txt data.max_length=8 data.batch_size=2",
       "tac book.txt > reversed && mv reversed book.txt"}};
  for (const auto& [recipe, change] : changes) {
    work.train(recipe + " max_duration=1ba save_folder=run save_overwrite=true");
    work.train("run/config.yaml autoresume=true max_duration=2ba");
    work.shell(change);
    work.check_refused("train run/config.yaml autoresume=true max_duration=3ba",
                       "has changed since");
  }
}

TEST_CASE(
    "a run that goes on from load_path uses the recipe's rate, and records the seed that it used") {
  const Workplace work;
  work.train(kRatings + "optimizer.lr=0.01 seed=5 max_duration=1ep save_folder=first");
  work.train(kRatings + "optimizer.lr=0.0001 max_duration=2ep load_path=first save_folder=second");
  CHECK(number_in(work.read("second/summary.json"), "lr") == 0.0001);
  check_says(work.read("second/config.yaml"), "seed: 5");
  work.check_refused("train " + kRatings + "seed=6 load_path=first", "seed is 6");
}

TEST_CASE("damaged weights are refused") {
  const Workplace work;
  work.train(kRatings + "max_duration=1ep save_folder=run");
  std::string weights = work.read("run/model.safetensors");
  weights[weights.size() - 2] ^= 1;
  work.write("run/model.safetensors", weights);
  work.check_refused("predict run ratings.csv", "model.safetensors' is damaged");
}

TEST_CASE("an override's value is kept whole") {
  const Workplace work;
  for (const std::string folder : {"run", "run #2", "&more", "!new", "*"}) {
    work.train(kRatings + "max_duration=1ba 'save_folder=" + folder + "'");
    CHECK(work.run("eval '" + folder + "'").status == 0);
  }
}

TEST_CASE("slips on the command line get the real cause, and progress reads as people count") {
  const Workplace work;
  work.check_refused("train small.yaml batch_size=8", "Did you mean 'data.batch_size'?");
  work.check_refused("train small.yaml lr=1", "Did you mean 'optimizer.lr'?");
  work.check_refused("trian small.yaml", "Did you mean 'train'?");
  work.check_refused("list", "say what to list: recipes,");
  work.check_refused("train " + kRatings + "data.stride=2", "Set window too");
  check_says(work.run("predict --help").out, "Example: stretto predict");
  check_says(work.train(kRatings + "max_duration=40ep"), "epoch 40, batch 240:");
  for (const std::string name : {"m.h5", "m.pt"})
    work.check_refused("export runs/tabular " + name, "doesn't write");
}

}  // namespace
}  // namespace stretto::testing
