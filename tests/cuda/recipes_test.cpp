// A miniature of every built-in recipe, on a GPU and on the CPU. Each keeps its own optimizer,
// methods and loss, and gets a smaller model and made-up data.
#include "base/files.h"
#include "recipes/run.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/pretrained.h"
#include "tests/cuda/gpu.h"
#include "tests/support/pictures.h"
#include "tests/support/sounds.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using Overrides = std::vector<std::string>;

// A section with only a name may be written as that name.
std::string text_of(const Setting& section, const char* key) {
  const Setting* found = section.find(key);
  return found != nullptr ? found->text : section.text;
}

class Miniatures {
 public:
  TemporaryFolder folder;

  Miniatures() {
    write_stripes(folder, 16);
    write_classes(folder / "photos", 6);
    write_byte_pairs(folder);
    write_vocabulary(folder, "a b c");
    std::string rows = "x\ty\tword\ttext\tother\tlabel\tscore\n";
    std::string tagged;
    std::string chats;
    std::string series = "@classLabel true up down\n@data\n";
    for (int i = 0; i < 24; ++i) {
      const char* text = std::array{"a b", "b", "c a b b", "a c"}.at(i % 4);
      rows += formatted("{}\t{}\t{}\t{}\t{}c\t{}\t{}.5\n", i % 5, i % 3,
                        i % 3 == 0 ? "red" : "blue", text, i % 3 == 0 ? "a " : "", i % 2, i % 7);
      tagged += i % 2 == 0 ? "a\tO\nb\tB-x\nc\tI-x\n\n" : "b\tB-x\na\tO\n\n";
      chats += formatted(
          R"({{"messages": [{{"role": "user", "content": "{}"}}, {{"role": "assistant", "content": "{}"}}]}})"
          "\n",
          i, text);
      series += formatted("{},2,{},{}1:{}\n", i % 3, i % 2 * 4, i % 4 == 0 ? "7," : "",
                          i % 2 == 0 ? "up" : "down");
      write_pair(folder / formatted("scenes/images/{}.png", i),
                 folder / formatted("scenes/labels/{}.png", i), i);
      detail::make_folder(folder / formatted("sounds/{}", i % 2));
      folder.write(formatted("sounds/{}/{}.wav", i % 2, i),
                   wav_bytes(tone(400 + i % 2 * 900 + 20 * i, 8000) + randn({2000}) * 0.05, 8000));
    }
    const char* sizes =
        R"("hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2)";
    folder.write("bert.json", formatted(R"({{"model_type": "bert", "vocab_size": 8, {}}})", sizes));
    folder.write(
        "llama.json",
        formatted(R"({{"model_type": "llama", "vocab_size": 272, "num_key_value_heads": 1, {}}})",
                  sizes));
    models::save_pretrained(nn::initialize(models::Bert({.vocab_size = 8,
                                                         .hidden_size = 16,
                                                         .num_hidden_layers = 3,
                                                         .num_attention_heads = 2,
                                                         .intermediate_size = 24}),
                                           0),
                            folder / "pretrained");
    folder.write("rows.tsv", rows);
    folder.write("tagged.txt", tagged);
    folder.write("chats.jsonl", chats);
    folder.write("series.ts", series);
    folder.write("turns.jinja",
                 "{% for m in messages %}{{ m.role[0] ~ m.content }}<|endoftext|>{% endfor %}{{ "
                 "'a' if add_generation_prompt }}");
  }

  Overrides of(const Setting& recipe) const {
    const std::string model = text_of(recipe["model"], "name");
    Overrides all = for_model(model);
    for (const std::string& key : for_data(recipe["data"], model)) all.push_back(key);
    all.insert(all.end(), {"max_duration=2ba", "scheduler=constant", "data.batch_size=4",
                           "eval_subset_num_batches=1", "eval_interval=2ba", "save_interval=0ep",
                           "loggers=[]", "show_predictions=0", "memory_limit=null",
                           "save_overwrite=true", "save_folder=" + folder / "run"});
    return all;
  }

 private:
  Overrides for_model(const std::string& name) const {
    const auto text = [&](const char* tokenizer, const std::string& config) {
      return Overrides{"model.pretrained=null", "model.memory_map=false",
                       "model.tokenizer=" + folder / tokenizer, "model.config=" + config};
    };
    if (name == "gpt2") return text("bpe", "{n_embd: 16, n_layer: 1, n_head: 2}");
    if (name == "qwen3")
      return text("bpe",
                  "{hidden_size: 16, intermediate_size: 24, num_hidden_layers: 1, head_dim: 8}");
    if (name == "causal_lm") return text("bpe", folder / "llama.json");
    // freeze_blocks refuses a new model, and uses its cache only if there is a second epoch.
    if (name == "text_classifier")
      return {"model.pretrained=" + folder / "pretrained", "model.memory_map=false",
              "model.tokenizer=" + folder / "wordpiece", "train_subset_num_batches=1"};
    if (name.starts_with("bert") || name.starts_with("text_") || name == "token_classifier")
      return text("wordpiece", folder / "bert.json");
    if (name == "airbench") return {"model.widths=[8, 8]", "model.depths=[1, 2]"};
    if (name == "resnet50" || name == "image_classifier")
      return {"model.name=resnet18", "model.pretrained=null", "model.freeze_batch_norm=false",
              "model.width=2"};
    if (name == "deeplabv3_plus")
      return {"model.pretrained=null", "model.depth=18", "model.width=2", "model.channels=8"};
    if (name == "unet") return {"model.width=2", "model.levels=2"};
    if (name == "resnet9" || name == "keyword_net") return {"model.width=4"};
    if (name == "fcn" || name == "tabular") return {"model.hidden=[8, 8]"};
    return {};
  }

  Overrides for_data(const Setting& data, const std::string& model) const {
    const std::string name = text_of(data, "name");
    const auto from = [&](const char* file, const std::string& keys = "") {
      return Overrides{formatted("data={{name: {}, train: '{}', {}}}", name, folder / file, keys)};
    };
    if (name == "mnist" || name == "cifar10")
      return {"data.name=mnist", "data.path=" + folder.path()};
    if (name == "image_folder")
      return {"data.train=" + folder / "photos", "data.eval=" + folder / "photos",
              "data.image_size=48", "data.eval_image_size=48"};
    if (name == "segmentation")
      return {"data.train=" + folder / "scenes", "data.image_size=32",
              "data.class_names=[a, b, c, d]", "data.num_classes=4"};
    if (name == "text")
      return from("rows.tsv", "max_length: 8, eval_fraction: 0.2, cache: '" + folder.path() + "'");
    if (name == "chat")
      return from("chats.jsonl", "max_length: 32, chat_template: '" + folder / "turns.jinja" + "'");
    if (name == "conll") return from("tagged.txt");
    if (name == "pairs") return from("rows.tsv", "text: [text, other]");
    if (name == "audio_folder") return from("sounds");
    if (name == "series") return from("series.ts", "eval_fraction: 0.2");
    if (model == "matrix_factorization")
      return from("rows.tsv", "ids: [x, y], label: score, task: regression, eval_every: 3");
    if (model == "tabular") return from("rows.tsv", "features: [x, score, word], label: label");
    const Setting* texts = data.find("text");
    return from(
        "rows.tsv",
        formatted("text: {}, label: {}, max_length: 16",
                  texts != nullptr && texts->kind == Setting::Kind::list ? "[text, other]" : "text",
                  text_of(data, "task") == "regression" ? "score, task: regression" : "label"));
  }
};

TEST_CASE("every recipe trains on a GPU as on the CPU" * doctest::test_suite("training") *
          needs_gpu()) {
  const Miniatures miniatures;
  const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  for (const auto& builtin : catalogue.recipes) {
    INFO(builtin.name);
    // The loss of each step, and then the held-out one.
    const auto losses = [&](const Overrides& settings) {
      Overrides overrides = miniatures.of(recipe::read_recipe(catalogue, builtin.name));
      overrides.insert(overrides.end(), settings.begin(), settings.end());
      recipe::Training training = recipe::prepare_training(
          catalogue, recipe::resolve_recipe(catalogue, builtin.name, overrides));
      std::vector<double> found;
      training.trainer.state().callbacks.emplace_back(OnEvent(Event::batch_end, [&](State& state) {
        found.push_back(state.train_metrics.at("train/loss"));
      }));
      training.trainer.fit();
      found.push_back(training.trainer.state().eval_metrics.at("eval/loss"));
      return tensor(found);
    };
    const auto compare = [&] {
      const Tensor expected = losses({"device=cpu", "precision=fp32"});
      const auto error = [&](const Overrides& settings) {
        return abs(losses(settings) - expected) / (expected + 0.1);
      };
      const Tensor on_gpu = error({"device=cuda", "precision=fp32"});
      CHECK(on_gpu[0].item() < 1e-4);
      // Some recipes magnify rounding. Two of the CPU's back ends show by how much.
      if (max(on_gpu).item() > 1e-3 || !std::isfinite(sum(on_gpu).item())) {
        const Tensor on_cpu = error({"device=cpu", "precision=fp32", "backend=reference"});
        CHECK(max(on_gpu).item() < 10 * max(on_cpu).item());
      }
      // Rounding to bf16 sends these few samples' second step its own way.
      const Tensor narrow = losses({"device=cuda", "precision=auto"});
      CHECK(narrow[0].item() == doctest::Approx(expected[0].item()).epsilon(0.05));
      CHECK(std::isfinite(sum(narrow).item()));
    };
    CHECK_NOTHROW(compare());
  }
}

}  // namespace
}  // namespace stretto::testing
