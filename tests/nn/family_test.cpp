// A family of a user's own, and the blocks that families are made of.
#include "base/files.h"
#include "recipes/run.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using models::HeadKind;

// The family needs only public headers. It is unlike GPT-2 wherever it can be: post-norm, with
// separate projections, no biases and a head of its own.
struct ToyConfig {
  int64_t vocab_size = 20;
  int64_t context = 16;
  int64_t width = 32;
  double base = 10000;
  std::vector<int64_t> eos_token_id;
};

void fields(ToyConfig& c, Fields& list) {
  list.add("vocab_size", c.vocab_size).at_least(1);
  list.add("context", c.context).at_least(1);
  list.add("width", c.width).within(1, 1024);
  list.add("base", c.base).above(1);
  list.add("eos_token_id", c.eos_token_id);
}

nn::Module toy_model(const ToyConfig& c) {
  models::CausalLM model({.token_embeddings = "toy.words", .blocks = "toy.layers"});
  model.token_embeddings = nn::Embedding(c.vocab_size, c.width);
  model.position_embeddings = nn::Embedding(c.context, c.width);
  for (int i = 0; i < 2; ++i) {
    model.blocks.emplace_back(nn::TransformerBlock({.width = c.width,
                                                    .attention = {.heads = 2, .causal = true},
                                                    .mlp = {.activation = Activation::silu},
                                                    .linear = {.bias = false},
                                                    .names = {.query = "q", .value = "v"}}));
  }
  model.lm_head = nn::Linear(c.width, c.vocab_size);
  return model;
}

models::ModelFamily toy_family() {
  return {.model_type = "toy",
          .complete = models::complete_config<ToyConfig>,
          .positions_key = "context",
          .heads = {{HeadKind::causal_lm, "ToyForCausalLM", models::builder<ToyConfig>(toy_model),
                     "toy"}},
          .weights = {.transposed = {".intermediate.weight"}}};
}

nn::Module new_toy(const ToyConfig& config = {}, const models::ModelFamily& family = toy_family()) {
  return nn::initialize(family.build(HeadKind::causal_lm, write_fields(config)), 1);
}

std::vector<std::string> trainable_paths(const nn::Module& model) {
  std::vector<std::string> paths;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.requires_grad()) paths.push_back(parameter.path());
  }
  return paths;
}

TEST_CASE("a user's family trains from a recipe, takes LoRA, generates and exports") {
  const TemporaryFolder folder;
  const Variable cache("STRETTO_CACHE", folder / "cache");
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  catalogue.add(toy_family());
  const auto train = [&](const std::string& name, const std::string& phrase,
                         const std::string& rest) {
    std::string text;
    while (text.size() < 1000) text += phrase;
    const std::string yaml = formatted(
        "data: {{name: text, train: {}, batch_size: 8}}\noptimizer: {{name: adamw, lr: 1e-2}}\n"
        "max_duration: 40ba\nloggers: []\nsave_folder: {}\n{}",
        folder.write(name + ".txt", text), folder / name, rest);
    recipe::prepare_training(
        catalogue, recipe::resolve_recipe(catalogue, folder.write(name + ".yaml", yaml), {}))
        .trainer.fit();
    return recipe::load_run(catalogue, folder / name);
  };
  const Run base =
      train("base", "1234", "model: {name: toy, tokenizer: " + write_byte_pairs(folder) + "}");
  const auto continuation = [&](const nn::Module& model) {
    return base.tokenizer->decode(models::generate(model, base.tokenizer->encode({"123"}).ids,
                                                   {.max_tokens = 12, .temperature = 0}));
  };
  CHECK(continuation(base.module) == "412341234123");

  const Run tuned =
      train("tuned", "1324",
            "algorithms: [lora]\nmodel: {name: causal_lm, pretrained: " + folder / "base" + "}");
  CHECK(equal(tuned.module.state_dict().at("lm_head.weight"),
              base.module.state_dict().at("lm_head.weight")));
  const Tensor ids = tensor(base.tokenizer->encode({"132413241324"}).ids);
  const auto loss = [&](const nn::Module& model) {
    return cross_entropy(model(ids.slice(0, 0, 11).unsqueeze(0))[0], ids.slice(0, 1)).item();
  };
  CHECK(loss(tuned.module) < loss(base.module) / 2);

  CHECK(functional::merge_lora(tuned.module) == 4);
  models::save_pretrained(tuned.module, folder / "exported");
  const std::string json = detail::read_file(folder / "exported/config.json");
  CHECK(parse_json_setting(json)["architectures"].list().at(0).text == "ToyForCausalLM");
  CHECK(load_safetensors(folder / "exported/model.safetensors")
            .at("toy.layers.0.intermediate.weight")
            .shape() == Shape{32, 128});
  const models::ModelFamily family = models::find_family(catalogue.families, json);
  const nn::Module loaded = models::from_pretrained(
      [&] { return family.build(HeadKind::causal_lm, family.read_config(json)); },
      folder / "exported");
  CHECK(same_tensors(loaded.state_dict(), tuned.module.state_dict()));
  CHECK_ERROR(models::find_family(models::builtin_families(), json), ValueError,
              "model_type \"toy\", which is unknown. The known ones are: bert, ");
}

TEST_CASE("a family's cache gives what the whole text gives, after ALiBi and gates too") {
  const nn::Module model = new_toy();
  const auto check_cache = [&] {
    model.eval();
    std::vector<models::KeyValueCache> caches;
    model.as<models::CausalLM>()->next_logits({3, 9, 4}, caches);
    CHECK(relative_error(model.as<models::CausalLM>()->next_logits({7}, caches),
                         model(tensor({3, 9, 4, 7}).view({1, 4}))[0][-1]) < 1e-5);
  };
  check_cache();
  CHECK(functional::apply_alibi(model) == 2);
  CHECK(functional::apply_gated_linear_units(model) == 2);
  CHECK_FALSE(model.state_dict().contains("position_embeddings.weight"));
  check_cache();
  CHECK_ERROR(models::save_pretrained(model, ""), ValueError, "no model with alibi");
}

TEST_CASE("generation stops at any of a family's end tokens") {
  const auto greedy = [](const nn::Module& model) {
    model.eval();
    return models::generate(model.clone(), {3}, {.max_tokens = 4, .temperature = 0});
  };
  const std::vector<int64_t> ids = greedy(new_toy());
  REQUIRE(ids.size() == 4);
  CHECK(greedy(new_toy({.eos_token_id = {99, ids[0]}})).empty());
}

TEST_CASE("LoRA's default targets follow the family, and chosen ones don't") {
  models::ModelFamily family = toy_family();
  family.lora_targets = {"*.1.output"};
  const nn::Module usual = new_toy({}, family);
  functional::apply_lora(usual);
  CHECK(join(trainable_paths(usual)) == "toy.layers.1.output.lora_A, toy.layers.1.output.lora_B");
  const nn::Module chosen = new_toy({}, family);
  functional::apply_lora(chosen, {.target_modules = {"*.0.key"}});
  CHECK(join(trainable_paths(chosen)) == "toy.layers.0.key.lora_A, toy.layers.0.key.lora_B");
}

TEST_CASE("a family that is malformed, taken or misconfigured is refused by name") {
  recipe::Catalogue catalogue;
  catalogue.add(toy_family());
  CHECK_ERROR(catalogue.add(toy_family()), ValueError, "family 'toy' is registered twice");
  models::ModelFamily family = toy_family();
  CHECK(family.read_config(R"({"model_type": "toy", "base": 5e5})")["base"].real() == 5e5);
  CHECK_ERROR(family.read_config(R"({"model_type": "toy", "base": 1})"), ValueError,
              "base must be above 1");
  CHECK_ERROR(family.read_config("[]"), FileError, "not a whole JSON object");
  CHECK_ERROR(new_toy({.width = 5}), ValueError, "heads must divide the width 5");
  CHECK_ERROR(family.head(HeadKind::classification), ValueError,
              "\"toy\" has no head for classification");
  family.heads[0].build = models::builder<ToyConfig>([](const ToyConfig&) { return nn::ReLU(); });
  CHECK_ERROR(new_toy({}, family), ValueError, "must also derive from FamilyModel");
  family.heads[0].build = models::builder<ToyConfig>([](const ToyConfig& c) {
    const nn::Module model = toy_model(c);
    model.as<models::CausalLM>()->blocks[1] =
        nn::TransformerBlock({.width = c.width, .attention = {.heads = 2}});
    return model;
  });
  CHECK_ERROR(new_toy({}, family), ValueError, "is not causal");
  family.dropout_keys = {"drop"};
  CHECK_ERROR(family.check(), ValueError, "needs 'drop' among its config's fields");
}

TEST_CASE("a family that builds BERT's classes is still their family") {
  models::ModelFamily family =
      models::find_family(models::builtin_families(), R"({"model_type": "bert"})");
  family.model_type = "cousin";
  const nn::Module model = family.build(HeadKind::none, family.config_of_size("tiny"));
  CHECK(models::origin_of(model).family->model_type == "cousin");
}

TEST_CASE("a user's own head on GPT-2's blocks still loads transformers' weights") {
  struct Scorer final : nn::Layer {
    nn::Module block;
    Tensor forward(const Tensor& x) override { return block(x); }
    void members(nn::Members& list) override { list.child("transformer.h.1", block); }
  };
  const std::string folder = fixture_path("tiny/gpt2");
  Scorer scorer;
  scorer.block = models::Gpt2Block({.n_embd = 12, .n_head = 3}, 1);
  const nn::Module model = scorer;
  CHECK(models::load_pretrained(model, folder).missing.empty());
  const std::string square = "transformer.h.1.attn.c_proj.weight";
  CHECK(equal(model.state_dict().at(square),
              load_safetensors(folder + "/model.safetensors").at(square).t()));
}

}  // namespace
}  // namespace stretto::testing
