// What a model of text means must survive fine-tuning, exporting and generating.
#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

struct TinyTextModels : Workplace {
  TinyTextModels() {
    write_vocabulary(*this, "tea rice good bad okay one two three four five");
    write("bert.yaml", R"(
model: {name: bert_classifier, tokenizer: wordpiece, dropout: 0, config: {hidden_size: 32, intermediate_size: 32,
        num_attention_heads: 2, num_hidden_layers: 1, max_position_embeddings: 32}}
data: {name: table, train: t.csv, text: text, batch_size: 16}
optimizer: {name: adamw, lr: 3e-3}
max_duration: 15ep
save_interval: 0ep
threads: 1)");
    write("gpt2.yaml", R"(
model: {name: gpt2, tokenizer: wordpiece, dropout: 0, config: {n_embd: 32, n_head: 2, n_layer: 1, n_positions: 128}}
data: {name: text, train: t.txt, max_length: 16, batch_size: 8}
optimizer: {name: adamw, lr: 5e-3}
max_duration: 2ba
save_interval: 0ep
threads: 1)");
    write("t.txt", table_of("", 200, [](int /*line*/) { return "one two three four five"; }));
  }

  void write_reviews(const std::string& good, const std::string& bad, int run_length = 1) const {
    write("t.csv", table_of("text,label", 128, [&](int i) {
            return formatted("{} {}", i % 3 == 0 ? "tea" : "rice",
                             i / run_length % 2 == 0 ? "good," + good : "bad," + bad);
          }));
  }
  void edit(const std::string& file, const std::string& script) const {
    shell(formatted("sed -i -E '{}' {}", script, file));
  }

  Variable offline{"HF_HUB_OFFLINE", "1"};
  Variable cache{"STRETTO_CACHE", *this / "cache"};
};

const std::string kUnmoved = " optimizer.lr=1e-9 max_duration=1ba --json";

TEST_CASE("a pretrained head's classes are matched by name, and it is never kept under others") {
  const TinyTextModels work;
  work.write_reviews("0", "1");
  work.train("bert.yaml data.max_length=16 save_folder=first");
  work.run("export first hub");
  CHECK(number_in(work.read("hub/tokenizer_config.json"), "model_max_length") == 16);
  work.edit("hub/config.json", R"(s/"0": "0"/"0": "POSITIVE"/; s/"1": "1"/"1": "NEGATIVE"/)");
  check_says(work.train("bert.yaml model.pretrained=hub" + kUnmoved), "taken as the classes of");
  work.write_reviews("positive", "negative");
  CHECK(number_in(work.train("bert.yaml model.pretrained=hub" + kUnmoved), "eval/accuracy") == 1);
  work.write_reviews("ham", "spam");
  const std::string renamed = work.train("bert.yaml model.pretrained=hub" + kUnmoved);
  check_says(renamed, "has the classes POSITIVE, NEGATIVE, so the head starts anew");
  CHECK(number_in(renamed, "eval/loss") > 0.4);
}

TEST_CASE("a text's value is learned in any units, and stays in them wherever the weights go") {
  const TinyTextModels work;
  work.write_reviews("8000", "2000");
  const std::string regression = "bert.yaml data.task=regression ";
  const double error = number_in(work.train(regression + "save_folder=run --json"), "eval/rmse");
  CHECK(error < 200);
  CHECK(number_in(work.run("eval run --json").out, "eval/rmse") == doctest::Approx(error));
  CHECK(std::abs(std::stod(work.run("predict run " + work.write("new.txt", "tea good")).out) -
                 8000) < 300);
  work.run("export run hub");
  for (const std::string source : {"run", "hub"})
    CHECK(number_in(work.train(regression + "model.pretrained=" + source + kUnmoved),
                    "eval/rmse") == doctest::Approx(error).epsilon(0.01));
}

TEST_CASE(
    "one's own texts are shuffled by their recipe, and a sorted file that isn't gets a warning") {
  const TinyTextModels work;
  work.write_reviews("a", "b", 64);
  check_says(work.train("bert.yaml data.shuffle=false train_subset_num_batches=3 max_duration=1ba "
                        "save_folder=base"),
             "training sees one class only");
  const std::string said = work.train(
      "finetune-text model.pretrained=base data.train=t.csv data.max_length=8 optimizer.lr=3e-3 "
      "max_duration=15ep --json");
  CHECK(number_in(said, "eval/accuracy") == 1);
  CHECK(work.shell("ls runs/finetune-text/checkpoints | wc -l").out == "1\n");
  work.check_refused(
      "train finetune-text model.pretrained=base data.train=t.csv 'model.special_tokens=[<new>]'",
      "special_tokens untrained");
  work.check_refused("train bert.yaml algorithms=[freeze_blocks]", "first layers untrained");
}

TEST_CASE("a misspelt LoRA pattern is refused, and adapters don't freeze a later full fine-tune") {
  const TinyTextModels work;
  work.write_reviews("a", "b");
  work.check_refused(
      "train bert.yaml \"algorithms=[{name: lora, target_modules: ['*.query', '*.vaule']}]\"",
      "'*.vaule'");
  work.train("gpt2.yaml save_folder=base");
  work.train("gpt2.yaml model.pretrained=base algorithms=[lora] save_folder=adapted");
  work.train("gpt2.yaml model.pretrained=adapted save_folder=whole");
  const NamedTensors before = load_safetensors(work / "base/model.safetensors");
  const NamedTensors after = load_safetensors(work / "whole/model.safetensors");
  CHECK(after.size() == before.size());
  CHECK(!equal(after.at("transformer.wte.weight"), before.at("transformer.wte.weight")));
  work.check_refused(
      "train gpt2.yaml model.pretrained=base algorithms=[lora] model.save_base=false "
      "save_folder=base save_overwrite=true",
      "whose weights this run would still need");
}

TEST_CASE("generation stays within the positions that were trained, also from an export") {
  const TinyTextModels work;
  work.train("gpt2.yaml max_duration=150ba save_folder=run");
  work.run("export run hub");
  std::string expected = "one two three four five";
  for (int i = 0; i < 19; ++i) expected += " one two three four five";
  for (const std::string model : {"run", "hub"})
    CHECK(
        work.run("generate " + model + " --prompt 'one two' --temperature 0 --max-tokens 98").out ==
        expected + "\n");
}

TEST_CASE("an export keeps its source's unused keys, chat template, pad token and defaults") {
  const TinyTextModels work;
  work.train("gpt2.yaml save_folder=base");
  work.run("export base source");
  work.edit("source/config.json", R"(s/"n_embd"/"n_ctx": 128, "n_embd"/)");
  work.write("source/tokenizer_config.json",
             R"({"chat_template": "{{ messages }}", "pad_token": "[PAD]"})");
  work.write("source/generation_config.json", R"({"top_k": 7})");
  work.train("gpt2.yaml model.pretrained=source model.tokenizer=null save_folder=run");
  work.run("export run hub");
  CHECK(number_in(work.read("hub/config.json"), "n_ctx") == 128);
  CHECK(number_in(work.read("hub/generation_config.json"), "top_k") == 7);
  for (const char* key : {"chat_template", "pad_token", "\"model_max_length\": 128"})
    check_says(work.read("hub/tokenizer_config.json"), key);
}

TEST_CASE(
    "a config's aliases are read, and what can't be honoured or can't fit is refused by key") {
  const TinyTextModels work;
  work.train("gpt2.yaml max_duration=30ba save_folder=run");
  work.run("export run hub");
  const std::string command = " --prompt 'one' --seed 1";
  const std::string text = work.run("generate hub" + command).out;
  work.edit("hub/config.json", "s/n_head/num_attention_heads/; s/n_layer/num_hidden_layers/");
  CHECK(work.run("generate hub" + command).out == text);
  work.edit("hub/config.json", R"(s/"n_embd"/"tie_word_embeddings": false, "n_embd"/)");
  work.check_refused("generate hub" + command, "tie_word_embeddings");
  work.check_refused("train gpt2.yaml model.config.n_layer=2000000000", "n_layer must be");
  work.edit("run/config.json", R"(s/"n_layer": 1/"n_layer": 900/)");
  work.check_refused("generate run" + command, "config.json sets n_layer to 900");
  work.edit("run/config.json", R"(s/"n_layer": 900/"n_layer": 1/; s/"n_embd": 32/"n_embd": 4096/)");
  work.check_refused("generate run" + command, "config.json sets n_embd to 4096");
  work.train("gpt2.yaml model.config.n_embd=512 save_folder=wide");
  check_says(work.run("generate wide --memory-limit 4MiB" + command).err, "memory_limit is 4 MiB");
}

}  // namespace
}  // namespace stretto::testing
