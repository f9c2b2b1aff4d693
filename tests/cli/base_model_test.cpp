// Runs whose files hold only what trained, and name their base model for the rest.
#include <algorithm>

#include "stretto/nn/gpt2.h"
#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// The base is a small GPT-2 that the first release trained. `run` is a run of format 2 on top of
// it, and tests/fixtures/format-2/recipe.yaml is how it was made.
struct AdapterWorkplace : Workplace {
  AdapterWorkplace() {
    const std::string gpt2 = fixture_path("release-0.1.0/runs/gpt2");
    shell(formatted("cp -r '{0}/run' base && cp '{0}/corpus.txt' . && cp -r '{1}'/. .", gpt2,
                    fixture_path("format-2")));
  }

  std::string output_of(const std::string& arguments) const {
    const Outcome outcome = run(arguments);
    REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
    return outcome.out;
  }
  double loss_of(const std::string& arguments) const {
    return number_in(output_of(arguments + " --json"), "eval/loss");
  }

  Variable offline{"HF_HUB_OFFLINE", "1"};
};

TEST_CASE("a run without its base's weights trains, resumes and scores as a whole one does") {
  const AdapterWorkplace work;
  const double loss = work.loss_of("train recipe.yaml save_folder=whole model.save_base=true");
  CHECK(work.loss_of("train recipe.yaml save_folder=small") == loss);
  CHECK(number_in(work.read("whole/run.json"), "format_version") == 1);
  CHECK(number_in(work.read("small/run.json"), "format_version") == 2);

  NamedTensors adapters = load_safetensors(work / "whole/model.safetensors");
  std::erase_if(adapters, [](const auto& entry) { return !contains(entry.first, "lora_"); });
  CHECK(adapters.size() == 4);
  CHECK(same_tensors(load_safetensors(work / "small/model.safetensors"), adapters));

  work.shell("mv small moved && rm moved/checkpoints/*ba8* moved/model.safetensors");
  CHECK(work.loss_of("train moved/config.yaml save_folder=moved autoresume=true") == loss);
  CHECK(same_tensors(load_safetensors(work / "moved/model.safetensors"), adapters));
  CHECK(work.loss_of("eval moved") == loss);
  const std::string prompt = " --prompt the --temperature 0 --max-tokens 8";
  CHECK(work.output_of("generate moved" + prompt) == work.output_of("generate whole" + prompt));
  CHECK(work.loss_of("train recipe.yaml save_folder=a model.pretrained=moved") ==
        work.loss_of("train recipe.yaml save_folder=b model.pretrained=whole"));
  CHECK(work.loss_of("eval a") == work.loss_of("eval b"));
}

TEST_CASE("a run of format 2 opens and resumes") {
  const AdapterWorkplace work;
  const auto recorded = doctest::Approx(number_in(work.read("run/summary.json"), "eval/loss"));
  CHECK(work.loss_of("eval run") == recorded);
  CHECK(work.loss_of("train recipe.yaml save_folder=again "
                     "load_path=run/checkpoints/ep1-ba4.safetensors") == recorded);
}

TEST_CASE("a run says which base it needs, if that is gone or has changed") {
  const AdapterWorkplace work;
  const double loss = work.loss_of("eval run");
  CHECK_ERROR(
      models::load_pretrained(models::Gpt2({.n_embd = 8, .n_layer = 2, .n_head = 2}), work / "run"),
      ValueError, "only what was trained");

  work.shell("mv base elsewhere");
  work.check_refused("eval run", "base' (digest xxh64:");
  CHECK(work.loss_of("eval run model.pretrained=elsewhere") == loss);

  NamedTensors weights = load_safetensors(work / "elsewhere/model.safetensors");
  weights.at("transformer.ln_f.bias").add_(1e-3);
  save_safetensors(work / "elsewhere/model.safetensors", weights);
  work.check_refused("eval run model.pretrained=elsewhere", "has other weights");
  work.check_refused("train recipe.yaml save_folder=new model.pretrained=elsewhere load_path=run",
                     "needs the base model");
}

TEST_CASE("weights that were trained or loaded before they froze are saved") {
  const Workplace work;
  const auto options = [&] {
    return TrainerOptions{.model = regressor(models::mlp({2, {3}, 1})),
                          .train = data::Loader(data::from_tensors(randn({4, 2}), randn({4}))),
                          .max_duration = 1_ba,
                          .base_model = BaseModel{"mine", "", "1"}};
  };
  const auto saved_weights = [](const Trainer& trainer) {
    trainer.state().model.module.requires_grad_(false);
    return std::ranges::count_if(
        decode_safetensors(trainer.checkpoint_bytes()),
        [](const auto& entry) { return entry.first.starts_with("model/"); });
  };
  CHECK(saved_weights(Trainer(options())) == 0);
  Trainer trained(options());
  trained.fit();
  CHECK(saved_weights(trained) == 4);
  TrainerOptions loading = options();
  loading.load_bytes = trained.checkpoint_bytes();
  CHECK(saved_weights(Trainer(loading)) == 4);
}

}  // namespace
}  // namespace stretto::testing
