#include "recipes/run.h"
#include "tests/algorithms/method_runs.h"
#include "tests/cuda/runs.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

void check_alike(const Outcomes& actual, const Outcomes& expected, double tolerance) {
  CHECK(relative_error(actual.losses, expected.losses) < tolerance);
  CHECK(actual.scores.at("eval/loss") ==
        doctest::Approx(expected.scores.at("eval/loss")).epsilon(tolerance));
  for (const auto& [name, values] : expected.weights)
    CHECK_MESSAGE(relative_error(actual.weights.at(name), values, 1) < tolerance, name);
}

TEST_SUITE_BEGIN("training");

TEST_CASE("each model trains on a GPU as on the CPU, dropout included" * needs_gpu()) {
  const Uncached memory;
  for (const std::string name :
       {"resnet", "unet", "bert", "bert_pretraining", "gpt2", "chat", "int4 lora", "ratings"}) {
    CAPTURE(name);
    const Outcomes expected = fit(small_run(name, Device::cpu()));
    const Outcomes actual = fit(small_run(name, kGpu));
    check_alike(actual, expected, 1e-4);
    CHECK(actual.weights.begin()->second.device() == kGpu);
    for (const Precision precision : {Precision::amp_bf16, Precision::amp_fp16}) {
      TrainerOptions mixed = small_run(name, kGpu);
      mixed.precision = precision;
      mixed.max_duration = 1_ba;
      mixed.eval = {};
      CHECK(relative_error(fit(mixed).losses, expected.losses.slice(0, 0, 1)) < 0.03);
    }
  }
}

TEST_CASE("each method trains on a GPU as on the CPU" * needs_gpu()) {
  for (const Method& method : every_method()) {
    CAPTURE(method.name);
    const auto on = [&](Device device) {
      TrainerOptions options = method_run(method.problems[0], {method});
      options.device = device;
      options.train_subset_num_batches = 1;
      return trained(options);
    };
    CHECK(largest_difference(on(kGpu), on(Device::cpu())) < 1e-4);
  }
}

// Dropout, rates and lengths change at every step. In fp16 a step also waits for a result halfway.
TEST_CASE("steps that are launched as graphs give the same bits" * needs_gpu()) {
  for (const auto& [name, precision] : {std::pair("resnet", Precision::amp_bf16),
                                        {"gpt2", Precision::amp_fp16},
                                        {"bert", Precision::fp32}}) {
    const auto run = [&, name = name, precision = precision](bool as_graph) {
      TrainerOptions options = small_run(name, kGpu);
      options.precision = precision;
      options.scheduler = optim::linear();
      options.max_duration = 4_ba;
      options.cuda_graph = as_graph;
      return fit(options).weights;
    };
    const NamedTensors expected = run(false);
    CHECK(same_tensors(run(true), expected));
    const Uncached memory;
    CHECK(same_tensors(run(true), expected));
  }
  TrainerOptions on_cpu = small_run("resnet", Device::cpu());
  on_cpu.cuda_graph = true;
  CHECK_ERROR(fit(on_cpu), ValueError, "cuda_graph is for one process on a GPU");
}

TEST_CASE("each optimizer steps on a GPU as on the CPU" * needs_gpu()) {
  using Parameters = const std::vector<Parameter>&;
  const std::vector<std::function<optim::Optimizer(Parameters)>> optimizers = {
      [](Parameters p) {
        return optim::SGD(p, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
      },
      [](Parameters p) {
        return optim::DecoupledAdamW(p, {.lr = 0.1, .weight_decay = 0.1, .amsgrad = true});
      },
      [](Parameters p) { return optim::RMSprop(p, {.momentum = 0.9, .centered = true}); },
      [](Parameters p) { return optim::Adagrad(p, {.lr = 0.1}); },
      [](Parameters p) { return optim::LAMB(p, {.lr = 0.1}).no_decay(); },
      [](Parameters p) { return optim::SAM(optim::SGD(p, {.lr = 0.1})); },
      [](Parameters p) { return optim::Lookahead(optim::Adam(p, {.lr = 0.1}), {.k = 2}); },
      [](Parameters p) { return optim::Muon({p[0]}); },
      [](Parameters p) { return optim::SAM(optim::SparseAdam({p[0]}, {.lr = 0.1})); },
      [](Parameters p) {
        return optim::RowwiseSparseAdam({p[0]},
                                        {.lr = 0.1, .first_moment = optim::Moment::element});
      },
  };
  const auto stepped = [](const auto& make, Device device) {
    manual_seed(1);
    std::vector<Parameter> parameters{
        Parameter(randn({5, 300}).to(device)), Parameter(randn({17'008}).to(device)),
        Parameter(randn({7}).to(device)), Parameter(randn({3, 3}, DType::f64).to(device))};
    const optim::Optimizer optimizer = make(parameters);
    const auto differentiate = [&] {
      optimizer.zero_grad();
      for (const Parameter& p : parameters) {
        const bool is_sparse = optimizer.groups()[0].rule->sparse && p.is_same(parameters[0]);
        sum(square((is_sparse ? embedding(tensor({4, 1, 4}), p, {.sparse = true}) : Tensor(p)) - 5))
            .backward();
      }
    };
    for (int step = 0; step < 2; ++step) {
      differentiate();
      optimizer.step(differentiate);
    }
    return parameters;
  };
  const Uncached memory;
  for (std::size_t i = 0; i < optimizers.size(); ++i) {
    CAPTURE(i);
    const std::vector<Parameter> expected = stepped(optimizers[i], Device::cpu());
    in_each_order([&] {
      const std::vector<Parameter> actual = stepped(optimizers[i], kGpu);
      for (std::size_t k = 0; k < actual.size(); ++k)
        CHECK(relative_error(actual[k], expected[k]) < (i == 5 ? 1e-3 : 2e-6));  // Muon is bf16
    });
  }
}

TEST_CASE("a checkpoint resumes on its own GPU bit for bit, and moves between devices" *
          needs_gpu()) {
  const auto resumed = [](Device first, Device second) {
    const TemporaryFolder folder;
    TrainerOptions options = small_run("gpt2", first);
    options.max_duration = 2_ba;
    options.save_folder = folder / "run";
    fit(options);
    options = small_run("gpt2", second);
    options.load_path = folder / "run";
    return fit(options);
  };
  Outcomes unbroken = fit(small_run("gpt2", kGpu));
  unbroken.losses = unbroken.losses.slice(0, 2);
  CHECK(same_tensors(resumed(kGpu, kGpu).weights, unbroken.weights));
  check_alike(resumed(kGpu, Device::cpu()), unbroken, 1e-4);
  check_alike(resumed(Device::cpu(), kGpu), unbroken, 1e-4);
}

TEST_CASE("recipes train, evaluate and predict with only the device changed" * needs_gpu()) {
  const TemporaryFolder folder;
  write_stripes(folder);
  std::string rows = "x\ty\ttext\tlabel\n";
  for (int i = 0; i < 24; ++i)
    rows += formatted("{}\t{}\t{}\t{}\n", i % 5, i % 3, i % 2 == 0 ? "a b" : "b", i % 2);
  const std::string table = "data.train=" + folder.write("rows.tsv", rows);
  const std::string tokenizer = "model.tokenizer=" + write_vocabulary(folder, "a b");
  const std::string bert =
      "model.config={hidden_size: 8, num_hidden_layers: 1, num_attention_heads: 1, "
      "intermediate_size: 8}";
  const std::string cache = "data.cache=" + folder.path();
  const std::vector<std::vector<std::string>> runs = {
      {"fashion-mnist", "data.path=" + folder.path(), "model.width=2", "data.augment=true",
       "metrics=[top_k_accuracy, f1]", "callbacks=[gradient_norm_monitor, memory_monitor]"},
      {"tabular", table, "data.features=[x, y]", "data.window=2", "model.hidden=[4]",
       "model.dropout=0.1"},
      {"tabular", table, "data.features=[x]", "data.label=y", "data.task=regression",
       "metrics=[pearson, spearman]"},
      {"movielens", table, "data.ids=[x, y]", "data.label=label", "data.eval_every=3"},
      {"cola", table, "data.eval=null", "data.header=true", "data.text=text", "data.label=label",
       "model.pretrained=null", tokenizer, bert},
      {"bert-lamb", table, tokenizer, bert, cache, "data.max_length=8", "data.eval_fraction=0.2",
       "metrics=[accuracy]"},
      {"gpt2-openwebtext", table, tokenizer, cache,
       "model.config={n_embd: 8, n_layer: 1, n_head: 1}", "data.max_length=8",
       "data.eval_fraction=0.2"},
  };
  const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    CAPTURE(runs[i][0]);
    std::map<std::string, Scalars> scores;
    for (const std::string device : {"cpu", "cuda"}) {
      std::vector<std::string> overrides(runs[i].begin() + 1, runs[i].end());
      overrides.insert(
          overrides.end(),
          {"max_duration=2ba", "scheduler=constant", "data.batch_size=6",
           "eval_subset_num_batches=2", "eval_interval=2ba", "loggers=[]", "device=" + device,
           formatted("save_folder={}/{}{}", folder.path(), device, i)});
      recipe::Training training = recipe::prepare_training(
          catalogue, recipe::resolve_recipe(catalogue, runs[i][0], overrides));
      training.trainer.fit();
      scores[device] = training.trainer.state().eval_metrics;
    }
    CHECK(recipe::prepare_evaluation(catalogue, formatted("{}/cuda{}", folder.path(), i),
                                     {"device=cpu"})
              .trainer.eval()
              .at("eval/loss") == doctest::Approx(scores["cuda"].at("eval/loss")).epsilon(1e-4));
    for (const auto& [name, value] : scores["cpu"])
      CHECK_MESSAGE(scores["cuda"].at(name) == doctest::Approx(value).epsilon(1e-3), name);
  }
  CHECK(load_run(folder / "cpu4", kGpu).predict_texts({{"a b"}})[0].scores[0] ==
        doctest::Approx(load_run(folder / "cpu4").predict_texts({{"a b"}})[0].scores[0]));
}

TEST_CASE("GPT-2 generates the same text on a GPU" * needs_gpu()) {
  const nn::Module model = small_run("gpt2", kGpu).model.module;
  model.eval();
  const std::vector<int64_t> expected = models::generate(model, {1, 2}, {.max_tokens = 5});
  CHECK(models::generate(model.to(kGpu), {1, 2}, {.max_tokens = 5}) == expected);
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
