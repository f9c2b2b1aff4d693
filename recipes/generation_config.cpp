// A model's own defaults for generation, and the caller's changes to them.
#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "recipes/chat.h"
#include "recipes/pretrained_source.h"
#include "stretto/data/hub.h"

namespace stretto {

void fields(TextGeneratorOptions& o, Fields& list) {
  list.add("chat", o.chat, "Whether each prompt is a user's turn");
  list.add("system", o.system, "A chat's system prompt");
  list.add("chat_template", o.chat_template, "A Jinja file, or a model whose template to use");
  list.add("split_special_tokens", o.split_special_tokens,
           "If false, a turn that spells a special token gives that token");
  list.add("quantize", o.quantize, "int8 or int4, to compress the weights",
           {{"", Quantization::none}, {"int8", Quantization::int8}, {"int4", Quantization::int4}});
  list.add("max_tokens", o.max_tokens, "The most tokens to add; by default 50, or 1024 in a chat")
      .at_least(0);
  list.add("temperature", o.temperature, "0 always takes the likeliest token").at_least(0);
  list.add("top_k", o.top_k, "Draw only from so many of the likeliest; 0 for all").at_least(0);
  list.add("top_p", o.top_p, "Draw only from those that hold this share").above(0).at_most(1);
  list.add("min_p", o.min_p, "Draw only from those this likely beside the likeliest").within(0, 1);
  list.add("repetition_penalty", o.repetition_penalty, "Above 1, repeats become less likely")
      .above(0);
  list.add("seed", o.seed, "Seeds the sampling");
}

namespace recipe {
namespace {

constexpr int64_t kUsualAnswerTokens = 1024;

struct GenerationFile {
  std::optional<bool> do_sample;
  std::optional<int64_t> max_new_tokens, top_k;
  std::optional<double> temperature, top_p, min_p, repetition_penalty;
  std::vector<int64_t> eos_token_id;
};

void fields(GenerationFile& o, Fields& list) {
  list.add("do_sample", o.do_sample);
  list.add("max_new_tokens", o.max_new_tokens).at_least(0);
  list.add("top_k", o.top_k);
  list.add("temperature", o.temperature).at_least(0);
  list.add("top_p", o.top_p).above(0).at_most(1);
  list.add("min_p", o.min_p).within(0, 1);
  list.add("repetition_penalty", o.repetition_penalty).above(0);
  list.add("eos_token_id", o.eos_token_id);
}

// Whether a setting that we don't read would change transformers' text.
bool changes_text(const Setting& item) {
  for (const char* bookkeeping : {"_", "transformers_version", "bos_token_id", "pad_token_id",
                                  "use_cache", "cache_", "output_", "return_", "attn_"}) {
    if (item.key.starts_with(bookkeeping)) return false;
  }
  const bool is_off_at_one = item.key.starts_with("num_") || item.key == "typical_p" ||
                             item.key == "length_penalty" ||
                             item.key.ends_with("repetition_penalty");
  if (item.kind != Setting::Kind::scalar) return !item.items.empty();
  const std::string off = is_off_at_one ? "1" : "0";
  return item.text != "false" && item.text != off && item.text != off + ".0";
}

GenerationFile parse_generation_file(const std::string& config) try {
  GenerationFile file;
  const Setting given = parse_json_setting(config.empty() ? "{}" : config);
  const Fields known = fields_of(file);
  known.read(given, /*ignores_others=*/true);
  for (const Setting& item : given.items) {
    if (std::ranges::count(known.all, item.key, &Field::name) == 0 && changes_text(item))
      notify(formatted("{} sets {}, which is not supported, and so not applied.", kGenerationFile,
                       item.key));
  }
  return file;
} catch (const ValueError& error) {
  fail<FileError>("{}: {}", kGenerationFile, error.what());
}

}  // namespace

std::string read_generation_config(const std::string& model) {
  const std::string path =
      hub::fetch(PretrainedSource(model).generation_config(), hub::Files::generation) + "/" +
      kGenerationFile;
  return detail::is_present(path) ? detail::read_file(path) : "";
}

models::GenerateOptions generation_options(const std::string& config,
                                           const TextGeneratorOptions& chosen) {
  constexpr int64_t kTransformersTopK = 50;
  const GenerationFile file = parse_generation_file(config);
  // Unless the file or the caller says otherwise, an answer is greedy and plain text is sampled.
  const bool samples = chosen.top_k || chosen.top_p || chosen.min_p || chosen.seed != 0 ||
                       file.do_sample.value_or(!chosen.chat);
  models::GenerateOptions o;
  o.max_tokens = chosen.max_tokens.value_or(
      file.max_new_tokens.value_or(chosen.chat ? kUsualAnswerTokens : o.max_tokens));
  o.temperature = chosen.temperature.value_or(samples ? file.temperature.value_or(1) : 0);
  o.top_k =
      chosen.top_k.value_or(file.top_k.value_or(file.do_sample == true ? kTransformersTopK : 0));
  o.top_p = chosen.top_p.value_or(file.top_p.value_or(1));
  o.min_p = chosen.min_p.value_or(file.min_p.value_or(0));
  o.repetition_penalty = chosen.repetition_penalty.value_or(file.repetition_penalty.value_or(1));
  o.seed = chosen.seed;
  o.stop_token_ids = file.eos_token_id;
  return o;
}

}  // namespace recipe
}  // namespace stretto
