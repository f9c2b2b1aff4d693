// Recipes with parts of a user's own.
#include "recipes/run.h"
#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

Outcome run_own_main(const Workplace& place, const std::string& arguments) {
  return place.shell("'" STRETTO_OWN_MAIN "' " + arguments);
}

TEST_CASE("catalogue: a program with its own parts trains, resumes, evaluates and predicts") {
  const Workplace place;
  const Outcome whole = run_own_main(place, "train spirals save_folder=whole --json");
  REQUIRE_MESSAGE(whole.status == 0, whole.err);
  CHECK(number_in(whole.out, "eval/accuracy") > 0.95);

  REQUIRE(run_own_main(place, "train spirals save_folder=halves max_duration=2ep").status == 0);
  CHECK(
      contains(run_own_main(place, "train halves/config.yaml autoresume=true max_duration=4ep").err,
               "Resuming after batch 80"));
  CHECK(same_tensors(load_safetensors(place / "halves/model.safetensors"),
                     load_safetensors(place / "whole/model.safetensors")));
  CHECK(number_in(run_own_main(place, "eval whole --json").out, "eval/loss") ==
        number_in(whole.out, "eval/loss"));

  // At radius 0.5, arm A is at 180 degrees, and B at 300.
  place.write("points.csv", "y;x\n0;-0,5\n-0,433;0,25\n");
  CHECK(run_own_main(place, "predict whole points.csv").out ==
        "arm A\t0;-0,5\narm B\t-0,433;0,25\n");
  CHECK(contains(run_own_main(place, "list algorithms jitter").out, "0.01"));
  CHECK(contains(run_own_main(place, "train spirals data.arms=1").err,
                 "data.arms must be from 2 to 26"));
  place.check_refused("eval whole", "needs the model 'fourier_net'");
  place.check_refused("predict whole points.csv", "needs the model 'fourier_net'");
}

struct BatchSizeOptions {
  int64_t batch_size = 1;
};
void fields(BatchSizeOptions& o, Fields& list) { list.add("batch_size", o.batch_size); }

TEST_CASE("catalogue: a name or a key that is registered twice is refused") {
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  CHECK_ERROR(catalogue.add_algorithm<algorithms::ChannelsLast>("mixup", ""), ValueError,
              "the algorithm 'mixup' is registered twice");
  CHECK_ERROR(catalogue.add_recipe("sst2", ""), ValueError,
              "the recipe 'sst2' is registered twice");
  const auto open = [](BatchSizeOptions /*options*/, const recipe::ModelContext& /*context*/) {
    return recipe::DataSource();
  };
  CHECK_ERROR(catalogue.add_data<BatchSizeOptions>("mine", "", {}, open), ValueError,
              "'mine' declares the key 'batch_size'");
}

TEST_CASE("catalogue: integer labels without class names are not taken for values") {
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  catalogue.add_data("nameless", "", {},
                     [](NoOptions /*options*/, const recipe::ModelContext& /*context*/) {
                       return recipe::DataSource{[](data::Split /*split*/) {
                         return data::from_tensors(ones({4, 2}), ones({4}, DType::i64));
                       }};
                     });
  const Setting keys =
      recipe::parse_yaml("{model: mlp, data: nameless, max_duration: 1ba, loggers: []}", "it");
  CHECK_ERROR(recipe::prepare_training(catalogue, recipe::resolve_recipe(catalogue, keys)),
              ValueError, "no class names");
}

struct SwapToTanh final : algorithms::SurgeryAlgorithm {
  static void swap(algorithms::Surgeon& surgeon, const NoOptions& /*options*/) {
    surgeon.replace_each<nn::ReLU>(
        [](nn::ReLU& /*layer*/, const nn::Module& /*module*/) { return nn::Tanh(); });
  }
  SwapToTanh()
      : SurgeryAlgorithm(
            algorithms::Procedure<NoOptions>{"tanh", algorithms::Turn::swapping, swap}.algorithm(
                {})) {}
};

TEST_CASE("catalogue: a described run from C++ is scored and opened, with a user's surgery") {
  const Workplace place;
  const auto train = [&](const std::string& folder, const std::vector<Handle<Algorithm>>& methods,
                         bool describes) {
    TrainerOptions options{
        .model = classifier(models::mlp(
            {64, {16}, std::ssize(data::mnist(place.path(), data::Split::train).class_names())})),
        .train = data::Loader(data::mnist(place.path(), data::Split::train)),
        .eval = data::Loader(data::mnist(place.path(), data::Split::test), {.batch_size = 128}),
        .algorithms = methods,
        .save_folder = place / folder};
    if (describes)
      recipe::describe(
          options, formatted("model: {{name: mlp, hidden: [16]}}\ndata: {{name: mnist, path: {}}}",
                             place.path()));
    Trainer trainer(options);
    trainer.fit();
    return trainer.state();
  };
  const State plain = train("plain", {}, true);
  CHECK(number_in(place.run("eval plain --json").out, "eval/loss") ==
        doctest::Approx(plain.eval_metrics.at("eval/loss")));
  train("bare", {}, false);
  place.check_refused("eval bare", "recipe::describe");

  const State changed = train("changed", {SwapToTanh()}, true);
  place.check_refused("eval changed", "a model with tanh");
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  catalogue.add_algorithm<SwapToTanh>("tanh", "");
  const Tensor x = randn({3, 1, 8, 8});
  CHECK(relative_error(recipe::load_run(catalogue, place / "changed").module(x),
                       changed.model.module(x)) == 0);

  TrainerOptions options;
  CHECK_ERROR(recipe::describe(options, "model: mpl\ndata: host"), ValueError,
              "Did you mean 'mlp'?");
}

TEST_CASE("catalogue: a described regressor predicts in its label's units") {
  const Workplace place;
  const std::string path = place.write("prices.csv", "x,label\n1,100\n2,300\n3,500\n4,700\n");
  const data::Table table = data::read_table(path);
  const auto encoder =
      data::TableEncoder::fit({.label = "label", .task = data::Task::regression}, table);
  TrainerOptions options{.model = regressor(models::mlp({1, {4}, 1})),
                         .train = data::Loader(encoder.encode(table)),
                         .max_duration = 1_ba,
                         .save_folder = place / "run"};
  const auto description = [&](int hidden) {
    return formatted(
        "model: {{name: mlp, hidden: [{}]}}\n"
        "data: {{name: table, train: {}, task: regression}}",
        hidden, path);
  };
  options.save_files["preprocessing.json"] = encoder.to_json();
  CHECK_ERROR(recipe::describe(options, description(5)), ValueError, "but the model's is [5, 1]");
  recipe::describe(options, description(4));
  Trainer(options).fit();

  const auto own = options.model.module(encoder.encode(table).get({0})["inputs"]).item<double>();
  CHECK(load_run(place / "run").predict(path).at(0).scores.at(0) == doctest::Approx(own));
}

TEST_CASE("catalogue: two surgeries can't share a name") {
  struct Twin final : algorithms::SurgeryAlgorithm {
    Twin() : SurgeryAlgorithm(SwapToTanh()) {}
  };
  recipe::Catalogue catalogue;
  catalogue.add_algorithm<SwapToTanh>("tanh", "");
  catalogue.add_algorithm<SwapToTanh>("alias", "");
  CHECK_ERROR(catalogue.add_algorithm<Twin>("twin", ""), ValueError,
              "the surgery 'tanh' is registered twice");
}

TEST_CASE("catalogue: a key that another makes needless may be null") {
  const Workplace place;
  const std::string path = place.write("rows.csv", "x,label\n1,a\n2,b\n");
  const Outcome run = place.run(formatted(
      "train tabular data.train={0} data.eval={0} data.eval_fraction=null max_duration=1ba", path));
  CHECK_MESSAGE(run.status == 0, run.err);
}

TEST_CASE("catalogue: a run keeps the tokenizer that a user registered") {
  const Workplace place;
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  catalogue.add_tokenizer("moods", "", [] {
    const TemporaryFolder folder;
    folder.write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n");
    return data::Tokenizer::load(folder.path());
  });
  const std::string table =
      place.write("moods.csv", "text,label\ngood,yes\nbad,no\ngood good,yes\nbad bad,no\n");
  const Setting keys = recipe::parse_yaml(
      formatted("model: {{name: bert_classifier, size: tiny, tokenizer: moods}}\n"
                "data: {{name: table, train: {0}, eval: {0}, text: text}}\n"
                "max_duration: 1ba\nloggers: []\nsave_folder: {1}",
                table, place / "run"),
      "it");
  recipe::prepare_training(catalogue, recipe::resolve_recipe(catalogue, keys)).trainer.fit();
  CHECK(load_run(place / "run").tokenizer->encode({"bad good"}).ids ==
        std::vector<int64_t>{2, 6, 5, 3});
}

}  // namespace
}  // namespace stretto::testing
