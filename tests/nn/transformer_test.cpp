#include <array>

#include "base/files.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using models::BertConfig;
using models::Gpt2Config;

const std::vector<std::string> kTinyModels = {"bert_classifier", "bert_pretraining", "gpt2",
                                              "distilbert_classifier", "distilbert_pretraining"};

std::string config_in(const std::string& folder) {
  return detail::read_file(folder + "/config.json");
}

// One of the tiny models that transformers wrote, with its batch and what transformers made of it.
struct Tiny {
  std::string folder;
  Model model;
  NamedTensors batch;
  Tensor logits;
  Tensor losses;

  explicit Tiny(const std::string& name) : folder(fixture_path("tiny/" + name)) {
    const bool is_distilled = name.starts_with("distilbert");
    const auto from_family = [&](models::HeadKind head, int64_t labels) {
      const auto family = models::find_family(models::builtin_families(), config_in(folder));
      return family.build(head, family.read_config(config_in(folder)), {labels});
    };
    if (name == "distilbert_classifier")
      model = classifier(from_family(models::HeadKind::classification, 3));
    else if (is_distilled) model = language_model(from_family(models::HeadKind::masked_lm, 0));
    else if (name == "gpt2")
      model = language_model(models::Gpt2(Gpt2Config::from_json(config_in(folder))));
    else if (name == "bert_classifier")
      model = classifier(models::BertClassifier(BertConfig::from_json(config_in(folder)), 3));
    else
      model =
          language_model(models::BertPretraining(BertConfig::from_json(config_in(folder)), true));
    const nn::UnmatchedKeys unmatched = models::load_pretrained(model.module, folder);
    CHECK(join(unmatched.missing) + join(unmatched.unexpected) == "");
    const char* expected = is_distilled ? "distilbert.safetensors" : "text.safetensors";
    for (const auto& [key, values] : load_safetensors(fixture_path(expected))) {
      if (key.starts_with(name + "/")) batch[key.substr(name.size() + 1)] = values;
    }
    logits = batch.extract("logits").mapped();
    losses = batch.extract("losses").mapped();
  }

  void add_dropout() const {
    for (const auto& [path, part] : model.module.named_modules()) {
      if (auto* dropout = part.as<nn::Dropout>()) dropout->p = 0.2;
      if (auto* attention = part.as<nn::Attention>()) attention->options.dropout = 0.2;
    }
  }

  Tensor train(int64_t steps, int64_t microbatch_size = 0,
               Precision precision = Precision::fp32) const {
    std::vector<double> seen;
    Trainer({.model = model,
             .train = data::Loader(data::from_tensors(Batch(batch)), {.batch_size = 4}),
             .optimizer = optim::AdamW(model.module.parameters(), {.lr = 3e-3, .eps = 1e-6}),
             .callbacks = {OnEvent(Event::batch_end,
                                   [&](State& state) { seen.push_back(state.loss.item()); })},
             .max_duration = {static_cast<double>(steps), TimeUnit::batch},
             .precision = precision,
             .microbatch_size = microbatch_size})
        .fit();
    return tensor(seen);
  }
};

TEST_CASE("packed models give transformers' padded logits, and follow its losses for 20 steps") {
  for (const std::string& name : kTinyModels) {
    CAPTURE(name);
    const Tiny tiny(name);
    CHECK(relative_error(tiny.model.module(tiny.batch), tiny.logits) < 1e-5);
    CHECK(relative_error(tiny.train(20), tiny.losses) < 1e-4);
    CHECK(relative_error(Tiny(name).train(3, 0, Precision::amp_bf16), tiny.losses.slice(0, 0, 3)) <
          0.02);
  }
}

TEST_CASE("microbatches and unfused layers draw the same dropout, and give the same losses") {
  struct OwnNorm final : nn::Layer {
    nn::Module inner;
    explicit OwnNorm(nn::Module norm) : inner(std::move(norm)) {}
    Tensor forward(const Tensor& x) override { return inner(x); }
    void members(nn::Members& list) override { list.child("inner", inner); }
  };
  for (const std::string& name : kTinyModels) {
    CAPTURE(name);
    const Tiny whole(name);
    const Tiny parts(name);
    whole.add_dropout();
    parts.add_dropout();
    for (const auto& [path, part] : parts.model.module.named_modules()) {
      if (part.as<nn::LayerNorm>() != nullptr) parts.model.module.replace(path, OwnNorm(part));
    }
    const Tensor losses = whole.train(3);
    CHECK(relative_error(losses, whole.losses.slice(0, 0, 3)) > 1e-3);
    CHECK(relative_error(parts.train(3, 3), losses) < 1e-5);
  }
}

TEST_CASE("a query that may see no key gives zeros, and finite gradients") {
  on_every_backend([] {
    const Tensor x = randn({1, 3, 8}).requires_grad_();
    const Tensor y = attention(x, x, x,
                               {.heads = 2,
                                .causal = true,
                                .key_mask = tensor({0, 1, 1}).to(DType::boolean).view({1, 3})});
    const Tensor rest = x.slice(1, 1);
    CHECK(sum(abs(y[0][0])).item() == 0);
    CHECK(relative_error(y.slice(1, 1), attention(rest, rest, rest, {.heads = 2, .causal = true})) <
          1e-6);
    CHECK(all(isfinite(grad(sum(y), {x})[0])).item<bool>());
  });
}

TEST_CASE("a microbatch with no masked token adds nothing") {
  Tiny whole("bert_pretraining");
  whole.batch["labels"].slice(0, 0, 2).fill_(kIgnoreIndex);
  Tiny parts("bert_pretraining");
  parts.batch = whole.batch;
  Tiny rest("bert_pretraining");
  rest.batch = Batch(whole.batch).slice(2, 4).tensors();
  CHECK(relative_error(parts.train(3, 2), rest.train(3)) < 1e-5);
  whole.batch["labels"].fill_(kIgnoreIndex);
  CHECK(sum(abs(whole.train(2))).item() == 0);
}

TEST_CASE("padding is found by length, so a real end-of-text token counts") {
  const Tiny tiny("gpt2");
  const Batch batch{{"inputs", tensor({5, 7, 0, 0, 0}).view({1, 5})}, {"lengths", tensor({3})}};
  CHECK(tiny.model.loss_count(batch) == 2);
  const Tensor logits = tiny.model.module(tensor({5, 7}).view({1, 2}))[0];
  const Tensor loss = cross_entropy(logits, tensor({7, 0}));
  Model model = tiny.model;
  model.metrics = {metrics::CrossEntropy()};
  const Scalars scores = Trainer({.model = model}).eval(data::Loader(data::from_tensors(batch)));
  CHECK(relative_error(loss, {scores.at("eval/loss")}) < 1e-6);
  CHECK(relative_error(loss, {scores.at("eval/cross_entropy")}) < 1e-6);
  CHECK(relative_error(exp(loss), {scores.at("eval/perplexity")}) < 1e-5);
  CHECK_ERROR(tiny.model.module(zeros({1, 17}, DType::i64)), ShapeError,
              "17 tokens, but the model has 16 positions");
}

TEST_CASE("tied weights load from either name, and stay one parameter") {
  const Tiny tiny("gpt2");
  const TemporaryFolder folder;
  NamedTensors file = load_safetensors(tiny.folder + "/model.safetensors");
  file["lm_head.weight"] = file.extract("transformer.wte.weight").mapped();
  save_safetensors(folder / "model.safetensors", file);
  nn::initialize(tiny.model.module, 1);
  CHECK(models::load_pretrained(tiny.model.module, folder.path()).missing.empty());
  CHECK(relative_error(tiny.train(3), tiny.losses.slice(0, 0, 3)) < 1e-5);

  file["wte.weight"] = file["lm_head.weight"] + 1;
  save_safetensors(folder / "model.safetensors", file);
  CHECK_ERROR(models::load_pretrained(tiny.model.module, folder.path()), ValueError,
              "a head of their own");
}

TEST_CASE("old names load from 16-bit shards, and what is new or unused is reported") {
  const Tiny tiny("bert_pretraining");
  const TemporaryFolder folder;
  std::array<NamedTensors, 2> shards;
  for (const auto& [name, values] : load_safetensors(tiny.folder + "/model.safetensors")) {
    const std::size_t norm = name.find("LayerNorm.");
    if (norm == std::string::npos) shards[0][name] = values.to(DType::f16);
    else
      shards[1][name.substr(0, norm + 10) + (name.ends_with("bias") ? "beta" : "gamma")] =
          (values + 2).to(DType::bf16);
  }
  const nn::Module model = models::BertClassifier(BertConfig::from_json(config_in(tiny.folder)), 2);
  folder.write("pytorch_model.bin", "");
  CHECK_ERROR(models::load_pretrained(model, folder.path()), FileError, "call save_pretrained");
  save_safetensors(folder / "a.safetensors", shards[0]);
  save_safetensors(folder / "b.safetensors", shards[1]);
  folder.write("model.safetensors.index.json",
               R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})");
  Notes notes;
  models::load_pretrained(model, folder.path());
  CHECK(contains(notes.text,
                 "New weights, which need training: classifier.bias, classifier.weight.\n"));
  CHECK(contains(notes.text, "Unused weights: cls.predictions.bias"));
  CHECK(all(model.state_dict().at("bert.embeddings.LayerNorm.weight") == 3).item<bool>());
  CHECK(all(model.state_dict().at("bert.embeddings.LayerNorm.bias") == 2).item<bool>());

  struct Scaled final : nn::Layer {
    Parameter gamma{ones({1})};
    Tensor forward(const Tensor& x) override { return x * gamma; }
    void members(nn::Members& list) override { list.parameter("LayerNorm.gamma", gamma); }
  };
  const nn::Module own = Scaled();
  save_safetensors(folder / "model.safetensors", {{"LayerNorm.gamma", full({1}, 4.0)}});
  models::load_pretrained(own, folder.path());
  CHECK(own(ones({1})).item() == 4);
}

TEST_CASE("save_pretrained writes the names and layouts that transformers wrote") {
  for (const std::string& name : kTinyModels) {
    const Tiny tiny(name);
    const TemporaryFolder folder;
    models::save_pretrained(tiny.model.module, folder.path());
    CHECK_MESSAGE(same_tensors(load_safetensors(folder / "model.safetensors"),
                               load_safetensors(tiny.folder + "/model.safetensors")),
                  name);
  }
  CHECK_ERROR(models::save_pretrained(models::mlp(), ""), ValueError, "a ModelFamily builds");
  CHECK_ERROR(BertConfig::from_json(R"({"model_type": "roberta"})"), ValueError, "\"roberta\"");
  CHECK_ERROR(BertConfig::from_json(R"({"model_type": "bert", "is_decoder": true})"), ValueError,
              "is_decoder");
  CHECK_ERROR(Gpt2Config::from_json(R"({"n_embd": 1.5})"), ValueError,
              "n_embd must be a whole number");
}

TEST_CASE("LoRA on DistilBERT trains its adapters and the whole of its new head") {
  const nn::Module model = Tiny("distilbert_classifier").model.module;
  CHECK(functional::apply_lora(model) == 4);
  for (const Parameter& parameter : model.parameters()) {
    const std::string& path = parameter.path();
    CHECK_MESSAGE(
        parameter.requires_grad() == (contains(path, "q_lin.lora") ||
                                      contains(path, "v_lin.lora") || contains(path, "classifier")),
        path);
  }
}

TEST_CASE("the key-value cache gives what the whole text gives, and sampling follows the logits") {
  const nn::Module model = Tiny("gpt2").model.module;
  model.eval();
  model.as<models::Gpt2>()->config.eos_token_id.reset();
  std::vector<int64_t> ids{3, 9, 4};
  const std::vector<int64_t> drawn =
      models::generate(model, ids, {.max_tokens = 30, .temperature = 0});
  REQUIRE(drawn.size() == 30);
  for (const int64_t id : drawn) {
    if (ids.size() > 16) ids.erase(ids.begin(), ids.end() - 8);
    CHECK(argmax(model(tensor(ids).unsqueeze(0))[0][-1]).item<int64_t>() == id);
    ids.push_back(id);
  }

  const auto [best, two] = topk(model(tensor({3}).view({1, 1}))[0][0], 2);
  double firsts = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const int64_t id = models::generate(
        model, {3}, {.max_tokens = 1, .temperature = 0.2, .top_k = 2, .seed = seed})[0];
    CHECK(any(two == id).item<bool>());
    firsts += id == two[0].item<int64_t>() ? 1 : 0;
  }
  CHECK(std::abs(firsts / 200 - softmax(best / 0.2, 0)[0].item()) < 0.12);
  CHECK(models::generate(model, {3}, {.max_tokens = 1, .top_p = 1e-3})[0] ==
        two[0].item<int64_t>());
}

void check_real_logits(const nn::Module& model, const std::string& name) {
  CHECK(models::load_pretrained(model, cached_model(name)).missing.empty());
  model.eval();
  const Batch batch =
      data::pad_batch(data::Tokenizer::load(cached_model(name))
                          .encode_all({{"The quick brown fox jumps over the lazy dog."},
                                       {"Paris is the capital of"}}));
  const auto guard = no_grad();
  const Tensor logits = model(batch.tensors()).slice(2, 0, 1 << 20, 500);
  for (int i = 0; i < 2; ++i) {
    const Tensor expected =
        load_safetensors(fixture_path("text.safetensors")).at(formatted("{}/logits{}", name, i));
    CHECK(relative_error(logits[i].slice(0, 0, expected.size(0)), expected) < 2e-5);
  }
}

constexpr const char* kBert = "google-bert/bert-base-uncased";
constexpr const char* kGpt2 = "openai-community/gpt2";

TEST_CASE("bert-base-uncased gives transformers' logits" * doctest::test_suite("long") *
          doctest::skip(cached_model(kBert).empty())) {
  check_real_logits(models::BertPretraining(BertConfig::from_json(config_in(cached_model(kBert)))),
                    kBert);
}

TEST_CASE("gpt2 gives transformers' logits and greedy text" * doctest::test_suite("long") *
          doctest::skip(cached_model(kGpt2).empty())) {
  const nn::Module model = models::Gpt2(Gpt2Config::from_json(config_in(cached_model(kGpt2))));
  check_real_logits(model, kGpt2);
  const data::Encoding prompt =
      data::Tokenizer::load(cached_model(kGpt2)).encode({"Paris is the capital of"});
  CHECK(models::generate(model, prompt.ids, {.max_tokens = 24, .temperature = 0}) ==
        load_safetensors(fixture_path("text.safetensors")).at("greedy").to_vector<int64_t>());
}

}  // namespace
}  // namespace stretto::testing
