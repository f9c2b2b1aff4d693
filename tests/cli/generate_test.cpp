#include <stretto/c_api.h>
#include <stretto/text_generator.h>

#include <algorithm>

#include "recipes/chat.h"
#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// A model that is too small to do more than learn a few conversations by heart.
const std::string kTinyChat =
    "train finetune-chat data.train=chats.jsonl data.eval=chats.jsonl "
    "'model={name: gpt2, tokenizer: bpe, dropout: 0, "
    "config: {n_embd: 32, n_layer: 1, n_head: 4, n_positions: 32}}' ";

struct ChatWorkplace : Workplace {
  ChatWorkplace() {
    write_byte_pairs(*this);
    write("turns.jinja",
          "{% for m in messages %}{{ m.role[0] ~ m.content }}<|endoftext|>{% endfor %}"
          "{{ 'a' if add_generation_prompt }}");
    write("chats.jsonl",
          R"({"history": [["1", "één"]], "prompt": "?", "completion": "x"}
             {"history": [["2", "two"]], "prompt": "?", "completion": "y"})");
  }

  Variable offline{"HF_HUB_OFFLINE", "1"};
};

std::string answer_through_c(stretto_generator* generator, const char* prompt, std::size_t most) {
  std::pair<std::string, std::size_t> answer{"", most};
  const auto collect = [](void* user, const char* text, size_t size) {
    auto& [all, limit] = *static_cast<std::pair<std::string, std::size_t>*>(user);
    return all.append(text, size).size() >= limit ? 1 : 0;
  };
  CHECK(stretto_generate(generator, prompt, collect, &answer) == STRETTO_OK);
  return answer.first;
}

TEST_CASE("a model learns conversations, and then holds them from the program, C++ and C") {
  const ChatWorkplace work;
  const Outcome training =
      work.run(kTinyChat +
               "data.chat_template=turns.jinja data.system=S algorithms=[] optimizer.lr=1e-2 "
               "max_duration=80ep eval_interval=1dur save_interval=1dur");
  REQUIRE_MESSAGE(training.status == 0, training.err);
  work.shell("mv runs/finetune-chat run && rm -r bpe turns.jinja");

  work.write("typed", "1\r\n\n?\n/clear\n2\n?");
  CHECK(work.run("chat run --threads 1 < typed").out == "één\nx\ntwo\ny\n");
  const std::string json = work.run("generate run --chat --prompt 2 --json").out;
  CHECK(contains(json, R"("text":"two")"));
  CHECK(contains(json, R"("tokens":[116,119,111])"));
  CHECK(number_in(json, "tokens_per_s") > 0);
  work.run("export run exported");
  CHECK(work.run("generate exported --chat --system S --prompt 1").out == "één\n");
  work.check_refused("generate run --system S", "needs chat");
  work.check_refused("chat run --top-p 2", "--top-p must be");
  work.shell(
      "cp -r exported layers && sed -i 's/\"n_layer\": 1/\"n_layer\": 2/' layers/config.json");
  work.check_refused("generate layers", "lacks");

  TextGenerator generator(work / "run", {.chat = true});
  std::vector<std::string> pieces;
  generator.generate("1",
                     [&](const std::string& text) { return !pieces.emplace_back(text).empty(); });
  CHECK(pieces == std::vector<std::string>{"é", "é", "n"});
  CHECK_ERROR(generator.generate(std::string(40, '1')), ShapeError, "32 positions");
  CHECK(generator.conversation().messages.size() == 3);
  CHECK(generator.generate("?").text == "x");
  const Notes notes;
  generator.generate("22222222");
  CHECK(contains(notes.text, "forgets the oldest"));
  CHECK(generator.conversation().messages[0].content == "S");

  stretto_generator* from_c = nullptr;
  const std::string folder = work / "run";
  CHECK(stretto_generator_create(folder.c_str(), "{chats: true}", nullptr, &from_c) ==
        STRETTO_BAD_INPUT);
  REQUIRE(stretto_generator_create(folder.c_str(), "{chat: true}", nullptr, &from_c) == STRETTO_OK);
  CHECK(answer_through_c(from_c, "2", 2) == "tw");
  CHECK(stretto_generator_clear(from_c) == STRETTO_OK);
  CHECK(answer_through_c(from_c, "2", 99) == "two");
  CHECK(answer_through_c(from_c, "?", 99) == "y");
  stretto_generator_destroy(from_c);
}

TEST_CASE("samples are shown, and templates refused, before there are any weights") {
  const ChatWorkplace work;
  work.write("bpe/config.json", R"({"model_type": "gpt2"})");
  const std::string train = "train finetune-chat model.pretrained=bpe data.train=chats.jsonl ";
  CHECK(work.run(train + "data.eval_fraction=0 data.chat_template=turns.jinja --show-samples 1")
            .out ==
        "Sample 1 of 2: 16 tokens, with a loss on the 8 in ⟦ ⟧.\n"
        "u1<|endoftext|>a⟦één<|endoftext|>⟧u?<|endoftext|>a⟦x<|endoftext|>⟧\n\n");
  work.check_refused(train, "no chat template");
  work.write("bpe/chat_template.jinja", "{{ messages | batch(2) }}");
  work.check_refused(train, "the filter 'batch'");
  work.check_refused("chat bpe", "the filter 'batch'");
  CHECK(!exists(work / "runs"));
}

TEST_CASE("generation_config.json gives the defaults, and what isn't applied is named") {
  const Notes notes;
  const std::string file = R"({"do_sample": true, "temperature": 0.6, "eos_token_id": [7, 9],
      "repetition_penalty": 1.1, "num_beams": 1, "no_repeat_ngram_size": 3, "pad_token_id": 7})";
  const models::GenerateOptions o = recipe::generation_options(file, {.top_p = 0.5});
  CHECK(std::tuple(o.temperature, o.top_k, o.top_p, o.repetition_penalty) ==
        std::tuple(0.6, 50, 0.5, 1.1));
  CHECK(o.stop_token_ids == std::vector<int64_t>{7, 9});
  CHECK(notes.text ==
        "generation_config.json sets no_repeat_ngram_size, which is not supported, and so not "
        "applied.\n");
  CHECK(recipe::generation_options("", {}).temperature == 1);
  CHECK(recipe::generation_options("", {.chat = true}).temperature == 0);
  CHECK(recipe::generation_options("", {.chat = true, .top_k = 5}).temperature == 1);
  CHECK(recipe::generation_options(R"({"do_sample": false})", {}).temperature == 0);
  CHECK_ERROR(recipe::generation_options(R"({"top_p": 3})", {}), FileError, "generation_config");
}

// Gives the same logits whatever it reads, and counts what it has read.
struct FixedLogits : models::CausalLM {
  explicit FixedLogits(Tensor values) : scores(std::move(values)) {}
  Tensor next_logits(const std::vector<int64_t>& ids,
                     std::vector<models::KeyValueCache>& /*caches*/) const override {
    tokens_read += std::ssize(ids);
    return scores;
  }
  Tensor scores;
  mutable int64_t tokens_read = 0;
};

TEST_CASE("sampling follows min_p, the penalty and the stop tokens, far down a vocabulary too") {
  using Ids = std::vector<int64_t>;
  const nn::Module three = FixedLogits(tensor({2.0F, 1.5F, -1.0F}));
  three.eval();
  // 2 / 2 < 1.5, and then 1.5 / 2 < 2 / 2.
  CHECK(
      models::generate(three, {2}, {.max_tokens = 3, .temperature = 0, .repetition_penalty = 2}) ==
      Ids{0, 1, 0});
  CHECK(models::generate(three, {2},
                         {.temperature = 0, .repetition_penalty = 2, .stop_token_ids = {1}}) ==
        Ids{0});
  // Beside the first, the others have e^-0.5 = 0.61 and e^-3 = 0.05.
  const Ids drawn = models::generate(three, {2}, {.max_tokens = 400, .min_p = 0.1});
  CHECK(std::ranges::count(drawn, 2) == 0);
  CHECK(std::abs(std::ranges::count(drawn, 1) - 151) < 40);  // 4 standard deviations

  const nn::Module flat = FixedLogits(zeros({2000}));
  flat.eval();
  const Tensor ids = tensor(models::generate(flat, {0}, {.max_tokens = 200, .top_p = 0.75}));
  CHECK(max(ids).item<int64_t>() < 1500);
  CHECK(std::abs(mean(ids.to(DType::f64)).item<double>() - 750) < 125);  // likewise
}

TEST_CASE("a cache spares the tokens that a later prompt begins with") {
  const nn::Module model = FixedLogits(tensor({1.0F, 0.0F}));
  model.eval();
  models::GenerationCache cache;
  const auto tokens_read_for = [&](const std::vector<int64_t>& prompt) {
    models::generate(model, prompt, {.max_tokens = 2, .temperature = 0}, cache);
    return std::exchange(model.as<FixedLogits>()->tokens_read, 0);
  };
  CHECK(tokens_read_for({1, 1, 1}) == 4);
  CHECK(tokens_read_for({1, 1, 1, 0, 0, 1}) == 3);
  CHECK(tokens_read_for({1, 0, 1, 0, 0, 1, 0, 0, 1}) == 10);
  CHECK(tokens_read_for(std::vector<int64_t>(1200, 1)) == 1201);
}

}  // namespace
}  // namespace stretto::testing
