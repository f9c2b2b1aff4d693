// Models whose frozen weights are 16-bit or quantised.
#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("nn");

// A GPT-2 in bf16, in a folder.
struct StoredModel : TemporaryFolder {
  models::Gpt2Config config{
      .vocab_size = 300, .n_positions = 16, .n_embd = 64, .n_layer = 2, .n_head = 2};

  explicit StoredModel(int64_t hidden = 256) {
    config.n_inner = hidden;
    models::save_pretrained(nn::initialize(models::Gpt2(config), 1).to(DType::bf16), path());
  }
  nn::Module load(const models::PretrainedOptions& options = {}) const {
    return models::from_pretrained([&] { return models::Gpt2(config); }, path(), options);
  }
};

Tensor some_ids() { return (arange(24) * 7).view({2, 12}); }

Tensor logits_of(const nn::Module& net) {
  net.eval();
  return net(some_ids()).detach();
}

double tuned_loss(const nn::Module& net, const LoraOptions& lora,
                  Precision precision = Precision::fp32) {
  Trainer trainer({.model = language_model(net),
                   .optimizer = optim::AdamW(net.parameters(), {.lr = 0.02}),
                   .algorithms = {algorithms::Lora(lora)}});
  trainer.state().precision = precision;
  for (int step = 0; step < 5; ++step) trainer.step({{"inputs", some_ids()}});
  return cross_entropy(logits_of(net).slice(1, 0, 11).flatten(0, 1),
                       some_ids().slice(1, 1).flatten())
      .item();
}

const LoraOptions kAllLinear{.target_modules = {"all-linear"}};

TEST_CASE("frozen weights keep their type, are never held in f32, and train as f32 ones do") {
  const StoredModel stored;
  const nn::Module wide = stored.load();
  const Override own(scope().allocator, Allocator());
  const nn::Module narrow = stored.load({.frozen = true});
  CHECK(scope().allocator.stats().peak_allocated < 3 * wide.num_parameters());
  CHECK(narrow.state_dict().at("transformer.wte.weight").dtype() == DType::bf16);
  CHECK(narrow.state_dict().at("transformer.ln_f.weight").dtype() == DType::f32);
  CHECK(equal(logits_of(narrow), logits_of(wide)));
  CHECK(equal(logits_of(stored.load({.memory_map = true, .frozen = true})), logits_of(wide)));

  const LoraOptions lora{.target_modules = {"all-linear"}, .modules_to_save = {"*.1.mlp"}};
  CHECK(tuned_loss(narrow, lora) == tuned_loss(wide, lora));
  const NamedTensors state = narrow.state_dict();
  CHECK(state.at("transformer.h.0.mlp.c_fc.weight").dtype() == DType::bf16);
  CHECK(state.at("transformer.h.1.mlp.c_fc.weight").dtype() == DType::f32);
  CHECK(functional::merge_lora(narrow) == 6);
  CHECK(relative_error(logits_of(narrow), logits_of(wide)) < 1e-5);
}

TEST_CASE("a quantised model is small, close to its source, the same each time, and can be tuned") {
  const StoredModel stored;
  const nn::Module wide = stored.load();
  for (const Quantization format : {Quantization::int8, Quantization::int4}) {
    const bool is_coarse = format == Quantization::int4;
    const Override own(scope().allocator, Allocator());
    const nn::Module net = stored.load({.quantize = format});
    CHECK(net.num_parameters() == wide.num_parameters());
    CHECK(scope().allocator.stats().allocated < net.num_parameters() * (is_coarse ? 0.75 : 1.2));
    CHECK(contains(to_string(net), is_coarse ? "Linear(64, 192, int4)" : "Linear(64, 192, int8)"));
    CHECK(contains(to_string(net), "Embedding(300, 64, int8)"));
    for (const Parameter& parameter : net.parameters()) CHECK_FALSE(parameter.requires_grad());
    CHECK(relative_error(logits_of(net), logits_of(wide)) < (is_coarse ? 0.15 : 0.015));

    const nn::Module later = wide.clone();
    models::quantize(later, format);
    CHECK(same_tensors(later.state_dict(), net.clone().to(DType::f32).state_dict()));
    CHECK_ERROR(net.requires_grad_(true), DTypeError, "is quantised");
    CHECK_ERROR(functional::apply_factorization(net), ValueError, "quantised layer");

    const double expected = tuned_loss(wide.clone(), kAllLinear);
    CHECK(expected < std::log(300) - 0.3);
    CHECK(tuned_loss(net, kAllLinear) == doctest::Approx(expected).epsilon(0.02));
    CHECK(tuned_loss(later, kAllLinear, Precision::amp_bf16) ==
          doctest::Approx(expected).epsilon(0.02));
    const Tensor tuned = logits_of(net);
    CHECK(functional::merge_lora(net) == 8);
    CHECK(relative_error(logits_of(net), tuned) < 1e-5);
    wide.check_state_dict(net.state_dict());
  }
}

TEST_CASE("a layer whose width is not whole blocks stays as it is, with a notice") {
  const StoredModel stored(40);
  const Notes notes;
  const nn::Module net = stored.load({.quantize = Quantization::int8});
  CHECK(contains(notes.text, "2 layers stay unquantised"));
  CHECK(net.state_dict().at("transformer.h.0.mlp.c_proj.weight").dtype() == DType::bf16);
  CHECK(relative_error(logits_of(net), logits_of(stored.load())) < 0.015);
}

TEST_CASE("a weight that is not finite is named when it is quantised") {
  const nn::Module net = nn::Sequential{nn::Linear(32, 2)};
  net.state_dict().at("0.weight")[1].fill_(NAN);
  CHECK_ERROR(models::quantize(net, Quantization::int4), ValueError, "cannot quantise '0'");
}

TEST_CASE("all-linear and int4 spare a separate head") {
  models::Gpt2 model({.vocab_size = 50, .n_positions = 8, .n_embd = 32, .n_layer = 1, .n_head = 2});
  model.lm_head = nn::Linear(32, 50);
  const nn::Module net = model;
  CHECK(functional::apply_lora(net, kAllLinear) == 4);
  models::quantize(net, Quantization::int4);
  CHECK(net.submodule("lm_head").layer().describe() == "Linear(32, 50, int8)");
  CHECK(net.state_dict().at("transformer.h.0.mlp.c_fc.weight").shape() == Shape{128, 1, 18});
}

TEST_CASE("a recipe quantises, and its run can be evaluated") {
  const StoredModel stored;
  const Workplace work;
  work.write("text.txt", std::string(400, 'a') + std::string(400, 'b'));
  const std::string train =
      "train gpt2-tiny model.size=null model.tokenizer=" + write_byte_pairs(work) +
      " model.pretrained=" + stored.path() +
      " data.train=text.txt data.max_length=16 max_duration=2ba ";
  work.check_refused(train + "model.quantize=int4", "algorithms has lora");
  work.check_refused(train + "model.quantize=int3", "one of null, int8, int4");
  const Outcome outcome = work.run(
      train + "--json model.quantize=int4 'algorithms=[{name: lora, target_modules: all-linear}]'");
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  CHECK(contains(to_string(load_run(work / "runs/gpt2-tiny").module), "int8"));
  CHECK(number_in(work.run("eval runs/gpt2-tiny --json").out, "eval/loss") ==
        number_in(outcome.out, "eval/loss"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
