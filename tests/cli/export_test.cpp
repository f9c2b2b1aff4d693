// tools/check-exports gives these same exports to transformers, PEFT and llama.cpp.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <numbers>

#include "tests/cli/workplace.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// A plain reader, from GGUF's specification.
class GgufContents {
 public:
  struct Entry {
    Shape shape;
    std::uint32_t type;
    std::uint64_t offset;
  };
  std::map<std::string, std::vector<std::string>> keys;  // as text
  std::map<std::string, Entry> tensors;

  explicit GgufContents(std::string bytes) : bytes_(std::move(bytes)) {
    REQUIRE(bytes_.starts_with(std::string("GGUF\3\0\0\0", 8)));
    const auto tensor_count = take<std::uint64_t>();
    for (auto count = take<std::uint64_t>(); count > 0; --count) {
      const std::string key = take_string();
      REQUIRE(keys.emplace(key, take_values(take<std::uint32_t>())).second);
    }
    while (tensors.size() < tensor_count) {
      const std::string name = take_string();
      std::vector<int64_t> sizes(take<std::uint32_t>());
      for (int64_t& size : sizes) size = take<int64_t>();
      std::ranges::reverse(sizes);
      tensors[name] = {Shape(sizes), take<std::uint32_t>(), take<std::uint64_t>()};
      CHECK(tensors[name].offset % 32 == 0);
    }
    data_ = (at_ + 31) / 32 * 32;
  }

  std::string key(const std::string& name) const { return join(keys.at(name)); }

  Tensor values(const std::string& name) {
    const auto& [shape, type, offset] = tensors.at(name);
    at_ = data_ + offset;
    std::vector<float> all;
    while (std::ssize(all) < shape.numel()) {
      const float first = type == 0 ? take<float>() : static_cast<float>(take<Float16>());
      if (type <= 1) all.push_back(first);
      for (int i = 0; type == 8 && i < 32; ++i)
        all.push_back(first * static_cast<float>(take<std::int8_t>()));
      if (type != 2) continue;
      const auto levels = take<std::array<std::uint8_t, 16>>();
      for (int i = 0; i < 32; ++i)
        all.push_back(first *
                      static_cast<float>((i < 16 ? levels[i] % 16 : levels[i - 16] / 16) - 8));
    }
    return tensor(all).reshape(shape);
  }

 private:
  template <class T>
  T take() {
    T value;
    std::memcpy(static_cast<void*>(&value), &bytes_.at(at_ + sizeof(T) - 1) + 1 - sizeof(T),
                sizeof(T));
    at_ += sizeof(T);
    return value;
  }

  std::string take_string() {
    const auto size = take<std::uint64_t>();
    return bytes_.substr(std::exchange(at_, at_ + size), size);
  }

  std::vector<std::string> take_values(std::uint32_t type) {
    if (type == 4 || type == 5) return {std::to_string(take<std::int32_t>())};
    if (type == 6) return {formatted("{}", take<float>())};
    if (type == 7) return {take<char>() != 0 ? "true" : "false"};
    if (type == 8) return {take_string()};
    REQUIRE(type == 9);
    const auto item_type = take<std::uint32_t>();
    std::vector<std::string> items(take<std::uint64_t>());
    for (std::string& item : items) item = take_values(item_type).at(0);
    return items;
  }

  std::string bytes_;
  std::size_t at_ = 8;
  std::size_t data_ = 0;
};

// The folder "base" has a random model with settings of its own, and "tune.yaml" adapts it.
struct ExportWorkplace : Workplace {
  ExportWorkplace(const std::string& tokenizer, const std::string& keys) {
    const std::string json =
        R"({"vocab_size": 441, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 64,
        "initializer_range": 0.2, "bos_token_id": 1, "eos_token_id": 2, "mine": [1, "2"], )" +
        keys + "}";
    const models::ModelFamily family = models::find_family(models::builtin_families(), json);
    models::save_pretrained(
        nn::initialize(family.build(models::HeadKind::causal_lm, family.read_config(json)), 1),
        *this / "base");
    write("base/config.json", json);
    std::filesystem::copy(fixture_path("tokenizer_files/" + tokenizer + ".json"),
                          *this / "base/tokenizer.json");
    write("base/tokenizer_config.json",
          R"({"eos_token": "</s>", "chat_template": "{{ messages }}"})");
    write("base/generation_config.json", R"({"eos_token_id": [7], "top_k": 20})");
    std::string text;
    for (int i = 0; i < 20; ++i) text += "the Work is<|new|>the License ";
    write("text.txt", text);
    write("tune.yaml",
          "model: {name: causal_lm, pretrained: base}\ndata: {name: text, train: text.txt, "
          "max_length: 8, batch_size: 2, eval_fraction: 0.2, cache: cache}\n"
          "algorithms: [{name: lora, rank: 2, target_modules: all-linear}]\noptimizer: {name: "
          "adamw, lr: 0.02}\nmax_duration: 3ba\nsave_folder: run\n");
  }

  std::string succeed(const std::string& arguments) const {
    const Outcome outcome = run(arguments);
    REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
    return outcome.out;
  }
  std::string greedy_text(const std::string& model) const {
    return succeed("generate " + model + " --prompt 'the Work' --temperature 0 --max-tokens 12");
  }

  Variable offline{"HF_HUB_OFFLINE", "1"};
};

TEST_CASE("a Llama's GGUF has its merged weights, in llama.cpp's order, with its tokenizer") {
  const ExportWorkplace work(
      "llama3",
      R"("model_type": "llama", "rope_theta": 256, "rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 16})");
  work.succeed("train tune.yaml");
  work.succeed("export run merged");
  const NamedTensors merged = load_safetensors(work / "merged/model.safetensors");
  // Half an f16's last place, half of Q8_0's step of 1/127, and Q4_0's whole step at one end.
  for (const auto& [flag, type, tolerance] : {std::tuple("", 1U, 0x1p-11),
                                              {"--quantize int8", 8U, 0.0045},
                                              {"--quantize int4", 2U, 0.126}}) {
    work.succeed(formatted("export run {}.gguf {}", type, flag));
    GgufContents file(work.read(formatted("{}.gguf", type)));
    CHECK(file.tensors.size() == merged.size() + 1);
    CHECK(file.tensors.at("blk.1.attn_k.weight").type == type);
    CHECK(file.tensors.at("output.weight").type == (type == 1 ? 1 : 8));
    CHECK(file.tensors.at("blk.1.ffn_down.weight").type == 1);  // 32 doesn't divide 48
    const Tensor order = tensor({0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15});
    CHECK(relative_error(file.values("blk.1.attn_k.weight"),
                         merged.at("model.layers.1.self_attn.k_proj.weight")[order]) <= tolerance);
    CHECK(relative_error(file.values("token_embd.weight"),
                         merged.at("model.embed_tokens.weight")) <= tolerance);
  }
  GgufContents file(work.read("1.gguf"));
  // The first pair turns 16 / 2 pi times in the first context, and the others less than once.
  const double share = (8 / std::numbers::pi - 1) / 3;
  CHECK(relative_error(file.values("rope_freqs.weight"), {1 / (share + (1 - share) / 8), 8, 8, 8}) <
        1e-6);
  CHECK(file.key("llama.attention.head_count_kv") == "2");
  CHECK(file.key("tokenizer.ggml.pre") == "llama-bpe");
  CHECK(file.key("tokenizer.ggml.add_bos_token") == "true");
  CHECK(file.key("tokenizer.ggml.eot_token_id") == "7");
  CHECK(file.key("tokenizer.chat_template") == "{{ messages }}");
  CHECK(file.key("general.sampling.top_k") == "20");
  const std::vector<std::string>& tokens = file.keys.at("tokenizer.ggml.tokens");
  CHECK(tokens.at(std::stoi(file.key("tokenizer.ggml.eos_token_id"))) == "</s>");
  CHECK(tokens.back() == "[PAD440]");
}

TEST_CASE("a Gemma's exports keep its windows, its norms' offset and its source's settings") {
  const ExportWorkplace work(
      "gemma3",
      R"("model_type": "gemma3_text", "hidden_activation": "gelu_pytorch_tanh", "sliding_window": 4,
      "layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 2, "torch_dtype": "bfloat16")");
  work.succeed("train tune.yaml");
  work.succeed("export run model.GGUF");
  GgufContents file(work.read("model.GGUF"));
  CHECK(file.key("gemma3.attention.sliding_window") == "4");
  CHECK(file.key("gemma3.attention.sliding_window_pattern") == "2");
  CHECK(file.key("tokenizer.ggml.add_space_prefix") == "false");
  CHECK(file.keys.at("tokenizer.ggml.token_type").at(3) == "6");
  CHECK(equal(file.values("blk.0.post_ffw_norm.weight"), ones({32})));
  CHECK(relative_error(file.values("blk.0.attn_q_norm.weight"), 2 * ones({8})) < 1e-6);

  work.succeed("export run merged/");
  const Setting config = parse_json_setting(work.read("merged/config.json"));
  CHECK(config["mine"].items.at(1).is_string);
  CHECK(config["hidden_activation"].text == "gelu_pytorch_tanh");
  CHECK(config["torch_dtype"].text == "float32");
  CHECK(contains(work.read("merged/generation_config.json"), "top_k"));
  CHECK(contains(work.read("merged/tokenizer_config.json"), "{{ messages }}"));
}

TEST_CASE("new special tokens train under LoRA, and an exported adapter stands for its run") {
  for (const char* is_tied : {"true", "false"}) {
    const ExportWorkplace work(
        "mistral", formatted(R"("model_type": "mistral", "tie_word_embeddings": {})", is_tied));
    work.succeed("train tune.yaml 'model.special_tokens=[<|new|>, <|unused|>]'");
    work.succeed("export run adapter --format peft");
    const Tensor table = load_safetensors(work / "adapter/adapter_model.safetensors")
                             .at("base_model.model.model.embed_tokens.weight");
    const Tensor average =
        load_safetensors(work / "base/model.safetensors").at("model.embed_tokens.weight").mean({0});
    REQUIRE(table.size(0) == 443);
    CHECK(relative_error(table[441], average) > 0.1);
    if (is_tied[0] == 'f') CHECK(relative_error(table[442], average) < 0.01);

    CHECK(work.greedy_text("adapter") == work.greedy_text("run"));
    CHECK(work.greedy_text("adapter") != work.greedy_text("base"));
    const double loss = number_in(work.succeed("eval run --json"), "eval/loss");
    work.succeed("train tune.yaml model.pretrained=adapter optimizer.lr=0 save_folder=again");
    work.check_refused("export again other --format peft", "PEFT can't load");
    work.shell("rm -r base");
    CHECK(number_in(work.succeed("eval again --json"), "eval/loss") ==
          doctest::Approx(loss).epsilon(1e-4));
    work.check_refused("generate adapter", "needs its base model");
  }
}

TEST_CASE("an export overwrites nothing, and one that is refused leaves nothing") {
  const ExportWorkplace work("no_fallback", R"("model_type": "qwen3")");
  work.succeed("train tune.yaml algorithms=[]");
  work.shell("(mkdir out empty && echo mine > out/taken.gguf)");
  work.check_refused("export run out/taken.gguf", "exists already");
  work.check_refused("export run out/taken.gguf --format peft", "exists already");
  work.check_refused("export run out/new.gguf", "llama.cpp has no tokenizer");
  work.check_refused("export run out/new --format peft", "didn't use lora");
  work.check_refused("export run out/new --quantize int8", "only GGUF");
  work.check_refused("export run out/new.onnx", "ONNX");
  CHECK(work.shell("(ls -A out && cat out/*)").out == "taken.gguf\nmine\n");
  work.succeed("export run empty");
  CHECK(work.shell("LC_ALL=C ls -A empty").out ==
        "chat_template.jinja\nconfig.json\ngeneration_config.json\nmodel.safetensors\ntokenizer."
        "json\ntokenizer_config."
        "json\n");
}

}  // namespace
}  // namespace stretto::testing
