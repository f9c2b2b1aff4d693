#include <filesystem>

#include "base/files.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

nn::Module tiny_base(const std::string& name) {
  const std::string folder = fixture_path("tiny/" + name);
  const std::string json = detail::read_file(folder + "/config.json");
  const models::ModelFamily family = models::find_family(models::builtin_families(), json);
  const NamedTensors weights = load_safetensors(folder + "/model.safetensors");
  const bool has_labels = weights.contains("classifier.bias");
  const auto make = [&] {
    return family.build(has_labels ? models::HeadKind::classification : models::HeadKind::causal_lm,
                        family.read_config(json),
                        {.num_labels = has_labels ? weights.at("classifier.bias").numel() : 0});
  };
  return models::from_pretrained(make, folder);
}

TEST_CASE("PEFT's adapters give PEFT's logits, and are saved as PEFT saved them") {
  for (const std::string name : {"gpt2", "bert_classifier"}) {
    INFO(name);
    const std::string theirs = fixture_path("adapters/" + name);
    const NamedTensors expected = load_safetensors(theirs + "/expected.safetensors");
    const nn::Module model = tiny_base(name);
    functional::load_adapter(model, theirs);
    model.eval();
    CHECK(relative_error(model(expected.at("inputs")), expected.at("logits")) < 1e-5);
    CHECK_ERROR(functional::load_adapter(model, theirs), FileError, "has adapters already");
    if (name == "gpt2") continue;  // its biases are loaded, but don't go on training

    const TemporaryFolder ours;
    functional::save_adapter(model, ours.path(), "owner/model@v2");
    CHECK(same_tensors(load_safetensors(ours / "adapter_model.safetensors"),
                       load_safetensors(theirs + "/adapter_model.safetensors")));
    const Setting config = parse_json_setting(detail::read_file(ours / "adapter_config.json"));
    CHECK(to_string(config["target_modules"]) == "[query, value]");
    CHECK(to_string(config["modules_to_save"]) == "[classifier]");
    CHECK(config["base_model_name_or_path"].text == "owner/model");
    CHECK(config["revision"].text == "v2");
  }
}

TEST_CASE("an adapter that Stretto can't follow is refused by name, and changes nothing") {
  const nn::Module model = tiny_base("gpt2");
  const TemporaryFolder folder;
  const auto load_with = [&](const std::string& keys) {
    folder.write("adapter_config.json", R"({"peft_type": "LORA", "r": 3, )" + keys + "}");
    functional::load_adapter(model, folder.path());
  };
  const std::size_t weights = model.state_dict().size();
  std::filesystem::copy(fixture_path("adapters/gpt2/adapter_model.safetensors"), folder.path());
  CHECK_ERROR(load_with(R"("use_dora": true)"), FileError, "use_dora");
  CHECK_ERROR(load_with(R"("rank_pattern": {"c_attn": 2})"), FileError, "rank_pattern");
  CHECK_ERROR(load_with(R"("next_years_option": 0.5)"), FileError, "next_years_option");
  CHECK_ERROR(load_with(R"("init_lora_weights": "pissa")"), FileError, "pissa");
  CHECK_ERROR(load_with(R"("peft_type": "IA3")"), FileError, "'IA3'");
  CHECK_ERROR(load_with(R"("r": 4)"), FileError, "lora_A is [3, ");
  CHECK_ERROR(functional::load_adapter(model, fixture_path("adapters/bert_classifier")), FileError,
              "not one of this model's linear layers");
  CHECK(model.state_dict().size() == weights);
  CHECK_ERROR(functional::save_adapter(model, folder.path(), "gpt2"), ValueError, "no adapter");
}

}  // namespace
}  // namespace stretto::testing
