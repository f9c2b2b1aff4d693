// Llama and the families like it, against transformers; and the work that a CausalLM leaves out.
#include "base/files.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

const std::vector<std::string> kLlamaLike = {"llama", "mistral", "qwen2", "qwen3", "gemma3_text"};

Tensor llama_fixture(const std::string& name) {
  return load_safetensors(fixture_path("llama.safetensors")).at(name);
}

Batch fixture_conversations() {
  return {{"inputs", llama_fixture("inputs")},
          {"lengths", llama_fixture("lengths")},
          {"labels", llama_fixture("labels")}};
}

Setting complete_config_of(const std::string& json) {
  return models::find_family(models::builtin_families(), json).read_config(json);
}

nn::Module causal_lm_from(const std::string& json, const std::string& folder) {
  const models::ModelFamily family = models::find_family(models::builtin_families(), json);
  const nn::Module model = family.build(models::HeadKind::causal_lm, family.read_config(json));
  const nn::UnmatchedKeys unmatched = models::load_pretrained(model, folder);
  CHECK(join(unmatched.missing) + join(unmatched.unexpected) == "");
  return model;
}

nn::Module causal_lm_in(const std::string& folder) {
  return causal_lm_from(detail::read_file(folder + "/config.json"), folder);
}

nn::Module tiny_causal_lm(const std::string& family) {
  return causal_lm_in(fixture_path("tiny/" + family));
}

Tensor tuning_losses(const nn::Module& model, int64_t steps, TrainerOptions options = {}) {
  std::vector<double> losses;
  options.model = language_model(model);
  options.train = data::Loader(data::from_tensors(fixture_conversations()), {.batch_size = 4});
  options.optimizer = optim::AdamW(model.parameters(), {.lr = 3e-3, .eps = 1e-6});
  options.callbacks = {
      OnEvent(Event::batch_end, [&](State& state) { losses.push_back(state.loss.item()); })};
  options.max_duration = {static_cast<double>(steps), TimeUnit::batch};
  Trainer(options).fit();
  return tensor(losses);
}

TEST_CASE(
    "each family like Llama gives transformers' logits, and follows its losses for ten steps") {
  for (const std::string& family : kLlamaLike) {
    CAPTURE(family);
    const Tensor losses = llama_fixture(family + "/losses");
    const Tensor first = losses.slice(0, 0, 3);
    CHECK(relative_error(tiny_causal_lm(family)(fixture_conversations().tensors())[0],
                         llama_fixture(family + "/logits")) < 1e-5);
    CHECK(relative_error(tuning_losses(tiny_causal_lm(family), 10), losses) < 1e-4);
    CHECK(relative_error(tuning_losses(tiny_causal_lm(family), 3, {.microbatch_size = 3}), first) <
          1e-5);
    CHECK(relative_error(
              tuning_losses(tiny_causal_lm(family), 3, {.precision = Precision::amp_bf16}), first) <
          0.02);
  }
}

TEST_CASE(
    "each family like Llama saves the weights that transformers saved, and a config that reads "
    "back") {
  for (const std::string& family : kLlamaLike) {
    CAPTURE(family);
    const TemporaryFolder folder;
    const nn::Module model = tiny_causal_lm(family);
    models::save_pretrained(model, folder.path());
    CHECK(same_tensors(load_safetensors(folder / "model.safetensors"),
                       load_safetensors(fixture_path("tiny/" + family + "/model.safetensors"))));
    CHECK(equal(causal_lm_in(folder.path())(llama_fixture("inputs")),
                model(llama_fixture("inputs"))));
  }
}

TEST_CASE("the cache gives what the whole text gives, past a sliding window and in any steps") {
  const std::vector<int64_t> ids = llama_fixture("inputs")[0].to_vector<int64_t>();
  for (const std::string& family : kLlamaLike) {
    CAPTURE(family);
    const nn::Module model = tiny_causal_lm(family);
    const Tensor expected = llama_fixture(family + "/logits");
    model.eval();
    for (const int64_t step : {1, 2, 7}) {
      std::vector<models::KeyValueCache> caches;
      for (int64_t end = step; end <= std::ssize(ids); end += step) {
        const Tensor logits = model.as<models::CausalLM>()->next_logits(
            {ids.begin() + end - step, ids.begin() + end}, caches);
        CHECK(relative_error(logits, expected[end - 1]) < 1e-5);
      }
    }
  }
}

TEST_CASE("configs in the spelling of transformers 4 give the same models") {
  const std::string sizes = R"("vocab_size": 37, "hidden_size": 18, "intermediate_size": 13,
      "num_hidden_layers": 2, "num_attention_heads": 3, "num_key_value_heads": 1, "rms_norm_eps": 1e-3)";
  const std::map<std::string, std::string> old_keys = {
      {"llama", R"("head_dim": 10, "tie_word_embeddings": true, "mlp_bias": true, "rope_theta": 100,
          "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
                           "high_freq_factor": 4, "original_max_position_embeddings": 32})"},
      {"qwen2", R"("use_sliding_window": true, "sliding_window": 3, "max_window_layers": 1,
          "rope_scaling": null)"},
      {"gemma3_text", R"("head_dim": 10, "query_pre_attn_scalar": 7, "sliding_window": 5,
          "sliding_window_pattern": 2, "rope_local_base_freq": 50, "rope_theta": 500,
          "rope_scaling": {"type": "linear", "factor": 3})"}};
  for (const auto& [family, keys] : old_keys) {
    const nn::Module model =
        causal_lm_from(formatted(R"({{"model_type": "{}", {}, {}}})", family, sizes, keys),
                       fixture_path("tiny/" + family));
    CHECK_MESSAGE(
        relative_error(model(llama_fixture("inputs"))[0], llama_fixture(family + "/logits")) < 1e-5,
        family);
  }
}

TEST_CASE("what a family like Llama can't honour is refused by name, from the config alone") {
  const std::vector<std::array<const char*, 3>> cases = {
      {"llama", R"("rope_scaling": {"type": "dynamic", "factor": 2})",
       "unknown rope type 'dynamic'"},
      {"qwen3", R"("rope_parameters": {"rope_type": "yarn", "factor": 4})",
       "unknown rope type 'yarn'"},
      {"llama", R"("rope_scaling": {"rope_type": "linear"})", "rope_scaling.factor is needed"},
      {"llama", R"("rope_scaling": "linear")", "rope_scaling must be a map"},
      {"llama", R"("rope_parameters": {"mrope_section": [1, 2]})", "rope_parameters.mrope_section"},
      {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor must be 1"},
      {"llama", R"("rope_interleaved": true)", "rope_interleaved"},
      {"llama", R"("quantization_config": {"quant_method": "awq"})", "quantization_config"},
      {"llama", R"("num_key_value_heads": 5)", "num_key_value_heads must divide"},
      {"llama", R"("head_dim": 7)", "an even head_dim"},
      {"llama", R"("pad_token_id": 32000)", "pad_token_id must be below"},
      {"llama", R"("hidden_act": "relu2")", "hidden_act must be one of"},
      {"mistral", R"("layer_types": ["full_attention"])", "layer_types"},
      {"qwen2", R"("layer_types": ["full_attention"])", "each of the 32 layers"},
      {"qwen2", R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"])",
       "no sliding_window"},
      {"qwen3", R"("num_hidden_layers": 1, "layer_types": ["linear_attention"])",
       "'linear_attention'"},
      {"gemma3_text", R"("final_logit_softcapping": 30.0)", "final_logit_softcapping"},
      {"gemma3_text", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
      {"gemma3_text",
       R"("rope_parameters": {"sliding_attention": {"type": "linear", "factor": 2}})",
       "rope_parameters.sliding_attention"}};
  for (const auto& [family, keys, message] : cases)
    CHECK_ERROR(complete_config_of(formatted(R"({{"model_type": "{}", {}}})", family, keys)),
                ValueError, message);
}

TEST_CASE("every named size of every family is a complete config") {
  for (const models::ModelFamily& family : models::builtin_families()) {
    for (const auto& size : family.sizes) {
      const Setting config = family.config_of_size(size.first);
      CHECK(to_json(family.read_config(family.write_config(config))) == to_json(config));
    }
  }
}

// The summed loss and then its gradients, as training computes them or from all the logits.
std::vector<Tensor> loss_and_gradients(const nn::Module& module, const Batch& batch,
                                       bool from_all_logits) {
  manual_seed(5);
  auto& model = *module.as<models::CausalLM>();
  const Tensor targets = model.targets(batch.tensors());
  const Tensor loss = from_all_logits
                          ? cross_entropy(module(batch.tensors()).flatten(0, 1), targets.flatten(),
                                          {.reduction = Reduction::sum})
                          : model.loss(model.features(batch.tensors(), targets != kIgnoreIndex),
                                       batch.tensors(), 0);
  std::vector<Tensor> trained;
  for (const Parameter& parameter : module.parameters()) {
    if (parameter.requires_grad()) trained.push_back(parameter);
  }
  std::vector<Tensor> results = grad(loss, trained);
  results.insert(results.begin(), loss);
  return results;
}

void check_nothing_is_lost(const nn::Module& model, const Batch& batch) {
  const std::vector<Tensor> expected = loss_and_gradients(model, batch, true);
  for (const bool recomputes : {false, true}) {
    const Override mode(scope().recompute_activations, recomputes);
    const std::vector<Tensor> actual = loss_and_gradients(model, batch, false);
    for (std::size_t i = 0; i < expected.size(); ++i)
      CHECK(relative_error(actual[i], expected[i], 1) < 1e-4);
  }
}

TEST_CASE("shared prefixes and unneeded tokens change no loss and no gradient") {
  std::vector<std::string> families = kLlamaLike;
  families.emplace_back("gpt2");
  for (const std::string& family : families) {
    const nn::Module model = tiny_causal_lm(family);
    for (std::uint64_t seed = 0; seed < 6; ++seed) {
      INFO(family, " with seed ", seed);
      // Nearly all ids are the same, so texts part at any place, repeat, and contain each other.
      manual_seed(seed);
      const Tensor ids = where(rand({6, 12}) < 0.15, randint(0, 37, {6, 12}), 3);
      const Tensor labels = where(rand({6, 12}) < 0.3, randint(0, 37, {6, 12}), kIgnoreIndex);
      check_nothing_is_lost(
          model, {{"inputs", ids}, {"lengths", randint(1, 13, {6})}, {"labels", labels}});
    }
  }
}

TEST_CASE("a shared prefix is computed once, unless something is random") {
  const nn::Module model = tiny_causal_lm("llama");
  std::vector<int64_t> rows;
  for (const std::string block : {"model.layers.0", "model.layers.1"}) {
    model.replace(block + ".mlp.act_fn", nn::Lambda([&](const Tensor& x) {
                    rows.push_back(x.size(0));
                    return silu(x);
                  }));
  }
  const Batch batch = fixture_conversations();
  const auto rows_of_last_pass = [&] {
    loss_and_gradients(model, batch, false);
    return std::vector(rows.end() - 2, rows.end());
  };
  // The texts have 55 tokens. 48 precede a target, and of those 4 + 4 + 9 repeat an earlier text's.
  // 22 have a target.
  CHECK(rows_of_last_pass() == std::vector<int64_t>{31, 22});

  functional::apply_lora(model, {.dropout = 0.3, .target_modules = {"*.1.self_attn.q_proj"}});
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.requires_grad()) nn::init::normal_(parameter, 0, 0.3);
  }
  CHECK(rows_of_last_pass() == std::vector<int64_t>{55, 55});
  check_nothing_is_lost(model, batch);
  model.eval();
  CHECK(rows_of_last_pass() == std::vector<int64_t>{31, 22});
}

TEST_CASE("ALiBi takes the place of rotary embeddings, and a gated block gets no second gate") {
  const nn::Module model = tiny_causal_lm("mistral");
  CHECK(functional::apply_gated_linear_units(model) == 0);
  CHECK(functional::apply_alibi(model) == 2);
  CHECK(model.submodule("model.layers.1").as<nn::TransformerBlock>()->rope_frequencies.empty());
  check_nothing_is_lost(model, fixture_conversations());
}

TEST_CASE("rotary embeddings and grouped attention name what doesn't fit") {
  const Tensor x = zeros({1, 3, 8});
  CHECK_ERROR(rotary_embedding(x, arange(3), {1, 1, 1}), ShapeError, "heads of 6 values");
  CHECK_ERROR(rotary_embedding(x, arange(2), {1, 1}), ShapeError, "positions of shape [1, 3]");
  CHECK_ERROR(attention(x, x, x, {.heads = 4, .kv_heads = 3}), ValueError, "kv_heads must divide");
  CHECK_ERROR(attention(x, x, x, {.heads = 4, .kv_heads = 2}), ShapeError, "[1, 3, 4]");
  CHECK_ERROR(attention(x, x, x, {.sliding_window = 0}), ValueError, "must be positive");
  CHECK_ERROR(attention(x, x, x, {.key_packing = Packing({3})}), ShapeError, "key_packing");
  CHECK_ERROR(nn::TransformerBlock({.width = 8, .rope_frequencies = {1}}), ValueError,
              "rope_frequencies");
}

constexpr const char* kSmolLm2Instruct = "HuggingFaceTB/SmolLM2-135M-Instruct";

TEST_CASE("SmolLM2 gives transformers' logits and greedy text" * doctest::test_suite("long") *
          doctest::skip(cached_model(kSmolLm2Instruct).empty())) {
  const nn::Module model = causal_lm_in(cached_model(kSmolLm2Instruct));
  model.eval();
  const auto guard = no_grad();
  const Tensor prompt = llama_fixture("smollm2/prompt");
  CHECK(relative_error(model(prompt.unsqueeze(0))[0].slice(1, 0, 1 << 20, 1000),
                       llama_fixture("smollm2/logits")) < 1e-4);
  CHECK(
      models::generate(model, prompt.to_vector<int64_t>(), {.max_tokens = 32, .temperature = 0}) ==
      llama_fixture("smollm2/greedy").to_vector<int64_t>());
}

}  // namespace
}  // namespace stretto::testing
