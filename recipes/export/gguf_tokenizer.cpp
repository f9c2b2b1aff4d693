// llama.cpp doesn't read a tokenizer's steps. It has two kinds of BPE built in, "gpt2" over bytes
// with a named way to cut words, and SentencePiece's "llama", so the steps must be one of those.
#include <algorithm>

#include "base/format.h"
#include "data/text/parts.h"
#include "data/text/tokenizer_json.h"
#include "recipes/export/gguf.h"
#include "stretto/base/fields.h"
#include "stretto/tensor/scope.h"

namespace stretto::recipe {
namespace {

using detail::Json;
using detail::type_of;
using detail::value_or;

namespace token_type {
constexpr std::int32_t kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5,
                       kByte = 6;
}

constexpr const char* kSpaceMark = "\u2581";

struct NamedPreTokenizer {
  const char* name;
  std::string steps;  // as `summary_of` gives them
  bool ignore_merges;
};

std::vector<NamedPreTokenizer> named_pre_tokenizers() {
  const std::string words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)";
  const std::string rest = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string upper = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return {{"gpt-2", "ByteLevel", false},
          {"smollm", "Digits, ByteLevel", false},
          {"llama-bpe", words + R"(\p{N}{1,3})" + rest, true},
          {"dbrx", words + R"(\p{N}{1,3})" + rest, false},
          {"qwen2", words + R"(\p{N})" + rest, false},
          {"tekken",
           upper + "*" + lower + "+|" + upper + "+" + lower +
               R"(*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
           true}};
}

std::string summary_of(const std::vector<Json>& steps) {
  std::vector<std::string> parts;
  for (const Json& step : steps) {
    const std::string type = type_of(step);
    if (type == "ByteLevel" && !value_or(step, "add_prefix_space", true)) {
      if (value_or(step, "use_regex", true)) parts.push_back(type);
    } else if (type == "Digits" && value_or(step, "individual_digits", false)) {
      parts.push_back(type);
    } else if (type == "Split" && step["pattern"].contains("Regex") &&
               step["behavior"] == (value_or(step, "invert", false) ? "Removed" : "Isolated")) {
      parts.push_back(step["pattern"]["Regex"].get<std::string>());
    } else {
      parts.push_back(detail::dump_json(step));
    }
  }
  return join(parts);
}

[[noreturn]] void refuse_for_gguf(const std::string& what) {
  fail<ValueError>(
      "llama.cpp has no tokenizer with {}, so it would cut text differently. Export for "
      "transformers instead.",
      what);
}

std::string with_plain_spaces(std::string token) {
  for (std::size_t at = 0; (at = token.find(kSpaceMark, at)) != std::string::npos;)
    token.replace(at, std::string_view(kSpaceMark).size(), " ");
  return token;
}

class GgufTokenizer {
 public:
  GgufTokenizer(GgufFile& file, const data::Tokenizer& tokenizer)
      : file_(file),
        tokenizer_(tokenizer),
        document_(detail::parse_json(tokenizer.to_json())),
        model_(document_["model"]),
        normalizers_(detail::steps_of(document_, "normalizer", "normalizers")),
        splitters_(detail::steps_of(document_, "pre_tokenizer", "pretokenizers")) {}

  void add_vocabulary(int64_t vocab_size) const {
    if (!model_.contains("merges")) refuse_for_gguf("WordPiece for this model");
    const bool is_byte_level = !splitters_.empty() && type_of(splitters_.back()) == "ByteLevel";
    if (is_byte_level) add_byte_pairs();
    else add_sentence_pieces(vocab_size);

    // A model's table may be padded beyond its tokens.
    std::vector<std::string> tokens(vocab_size);
    std::vector<std::int32_t> types(vocab_size, token_type::kUnused);
    for (const auto& [token, id] : model_["vocab"].get_ref<const Json::object_t&>()) {
      tokens.at(id) = token;
      types.at(id) =
          !is_byte_level && detail::fallback_byte(token) ? token_type::kByte : token_type::kNormal;
    }
    for (const Json& added : value_or(document_, "added_tokens", Json::array())) {
      const auto id = added["id"].get<std::size_t>();
      const auto content = added["content"].get<std::string>();
      const bool is_special = value_or(added, "special", false);
      if (types.at(id) == token_type::kByte) continue;
      tokens[id] = is_special || is_byte_level ? content : with_plain_spaces(content);
      types[id] = is_special ? token_type::kControl : token_type::kUserDefined;
    }
    if (const auto unknown = tokenizer_.find(value_or<std::string>(model_, "unk_token", ""));
        unknown && !is_byte_level)
      types[*unknown] = token_type::kUnknown;
    for (int64_t id = 0; id < vocab_size; ++id) {
      if (types[id] == token_type::kUnused) tokens[id] = formatted("[PAD{}]", id);
    }
    file_.add_array("tokenizer.ggml.tokens", tokens);
    file_.add_array("tokenizer.ggml.token_type", types);
  }

  // llama.cpp has three keys for tokens that stop generation, and knows the usual ones by name.
  void add_special_ids(const Setting& config, const Setting& generation) const {
    const auto [first, last] = wrapping_tokens();
    std::vector<int64_t> stops;
    const auto add_stop = [&](std::optional<int64_t> id) {
      if (id && std::ranges::count(stops, *id) == 0) stops.push_back(*id);
    };
    add_stop(last);
    add_stop(id_in_role("eos_token"));
    for (const Setting* source : {&generation, &config}) {
      const Setting* ids = source->find("eos_token_id");
      for (const Setting& id : ids != nullptr ? ids->list() : std::vector<Setting>())
        add_stop(id.integer());
    }
    const std::vector<std::string> stop_keys = {"eos", "eot", "eom"};
    for (std::size_t i = 0; i < stops.size(); ++i) {
      if (i < stop_keys.size()) add_id(stop_keys[i], stops[i]);
      else
        notify(formatted("GGUF holds three stop tokens, so llama.cpp may not stop at {}.",
                         tokenizer_.decode({stops[i]})));
    }
    std::optional<int64_t> start = first ? first : id_in_role("bos_token");
    if (!start && !config["bos_token_id"].is_null()) start = config["bos_token_id"].integer();
    add_id("bos", start || stops.empty() ? start : stops[0]);
    add_id("unknown", id_in_role("unk_token"));
    add_id("padding", id_in_role("pad_token"));
    file_.add_bool("tokenizer.ggml.add_bos_token", first.has_value());
    file_.add_bool("tokenizer.ggml.add_eos_token", last.has_value());
  }

  // There is one template, or a list of named ones.
  void add_chat_templates() const {
    const Setting* given = tokenizer_.settings().find("chat_template");
    std::vector<std::string> names;
    for (const Setting& item : given != nullptr ? given->list() : std::vector<Setting>()) {
      const std::string name = item.is_map() ? item["name"].string() : "default";
      if (name != "default") names.push_back(name);
      file_.add_string(
          name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name,
          item.is_map() ? item["template"].text : item.text);
    }
    if (!names.empty()) file_.add_array("tokenizer.chat_templates", names);
  }

 private:
  void add_byte_pairs() const {
    for (const Json& step : normalizers_) {
      if (type_of(step) != "NFC") refuse_for_gguf("the normalizer " + type_of(step));
    }
    const std::string steps = summary_of(splitters_);
    const bool ignore_merges = value_or(model_, "ignore_merges", false);
    const std::vector<NamedPreTokenizer> known = named_pre_tokenizers();
    const auto same = std::ranges::find_if(known, [&](const NamedPreTokenizer& named) {
      return named.steps == steps && named.ignore_merges == ignore_merges;
    });
    if (same == known.end())
      refuse_for_gguf(
          formatted("the pre_tokenizer '{}' and ignore_merges {}", steps, ignore_merges));
    std::vector<std::string> merges;
    for (const Json& merge : model_["merges"]) {
      const auto [left, right] = detail::split_merge(merge);
      merges.push_back(left + " " + right);
    }
    file_.add_string("tokenizer.ggml.model", "gpt2");
    file_.add_string("tokenizer.ggml.pre", same->name);
    file_.add_bool("tokenizer.ggml.normalizer.nfc", !normalizers_.empty());
    file_.add_bool("tokenizer.ggml.clean_spaces", false);
    file_.add_array("tokenizer.ggml.merges", merges);
  }

  void require_sentence_piece_steps() const {
    const Json space = {{"String", " "}};
    bool marks_spaces = false;
    for (const Json& step : normalizers_) {
      const bool is_mark =
          type_of(step) == "Replace" && step["pattern"] == space && step["content"] == kSpaceMark;
      if (!is_mark && !(type_of(step) == "Prepend" && step["prepend"] == kSpaceMark))
        refuse_for_gguf("the normalizer " + detail::dump_json(step));
      marks_spaces |= is_mark;
    }
    for (const Json& step : splitters_) {
      const bool is_mark = type_of(step) == "Metaspace" && step["replacement"] == kSpaceMark &&
                           !value_or(step, "split", true);
      // Gemma's Split looks for spaces, once none is left.
      if (!is_mark && !(marks_spaces && type_of(step) == "Split" && step["pattern"] == space))
        refuse_for_gguf("the pre_tokenizer " + detail::dump_json(step));
      marks_spaces |= is_mark;
    }
    if (!marks_spaces || !value_or(model_, "byte_fallback", false))
      refuse_for_gguf("BPE over characters that lacks byte_fallback or SentencePiece's spaces");
  }

  // SentencePiece makes the token with the best score first, which is that of the earliest merge.
  void add_sentence_pieces(int64_t vocab_size) const {
    require_sentence_piece_steps();
    const Json& merges = model_["merges"];
    std::vector<float> scores(vocab_size, -static_cast<float>(merges.size()));
    for (std::size_t rank = merges.size(); rank-- > 0;) {
      const auto [left, right] = detail::split_merge(merges[rank]);
      scores.at(model_["vocab"].at(left + right)) = -static_cast<float>(rank);
    }
    const std::vector<int64_t> probe = tokenizer_.encode({"a"}, {.add_special_tokens = false}).ids;
    const std::string start = probe.empty() ? "" : tokenizer_.decode_next(probe[0]);
    file_.add_string("tokenizer.ggml.model", "llama");
    file_.add_string("tokenizer.ggml.pre", "default");
    file_.add_bool("tokenizer.ggml.add_space_prefix",
                   start.starts_with(' ') || start.starts_with(kSpaceMark));
    file_.add_array("tokenizer.ggml.scores", scores);
  }

  // The tokens that encoding puts before and after a text.
  std::pair<std::optional<int64_t>, std::optional<int64_t>> wrapping_tokens() const {
    constexpr int64_t kText = -1;
    const std::vector<int64_t> ids = tokenizer_.assemble({kText}).ids;
    const int64_t before = std::ranges::find(ids, kText) - ids.begin();
    const int64_t after = std::ssize(ids) - before - 1;
    if (before > 1 || after > 1) refuse_for_gguf("several tokens on one side of a text");
    return {before == 1 ? std::optional(ids.front()) : std::nullopt,
            after == 1 ? std::optional(ids.back()) : std::nullopt};
  }

  std::optional<int64_t> id_in_role(const char* role) const {
    const Setting* token = tokenizer_.settings().find(role);
    return token != nullptr && !token->text.empty() ? tokenizer_.find(token->text) : std::nullopt;
  }

  void add_id(const std::string& role, std::optional<int64_t> id) const {
    if (id) file_.add_u32(formatted("tokenizer.ggml.{}_token_id", role), *id);
  }

  GgufFile& file_;
  const data::Tokenizer& tokenizer_;
  Json document_;
  const Json& model_;
  std::vector<Json> normalizers_;
  std::vector<Json> splitters_;
};

void add_sampling_defaults(GgufFile& file, const Setting& generation) {
  for (const auto& [name, source] : {std::pair("temp", "temperature"),
                                     {"top_p", "top_p"},
                                     {"min_p", "min_p"},
                                     {"penalty_repeat", "repetition_penalty"}}) {
    if (const Setting* value = generation.find(source); value != nullptr && !value->is_null())
      file.add_f32(formatted("general.sampling.{}", name), value->real());
  }
  if (const Setting* value = generation.find("top_k"); value != nullptr && !value->is_null())
    file.add_i32("general.sampling.top_k", value->integer());
}

}  // namespace

void add_gguf_tokenizer(GgufFile& file, const data::Tokenizer& tokenizer, const Setting& config,
                        const Setting& generation) {
  const int64_t vocab_size = config["vocab_size"].integer();
  if (tokenizer.vocab_size() > vocab_size)
    fail<ValueError>("the tokenizer has {} tokens, but the model's vocab_size is {}.",
                     tokenizer.vocab_size(), vocab_size);
  const GgufTokenizer converter(file, tokenizer);
  converter.add_vocabulary(vocab_size);
  converter.add_special_ids(config, generation);
  converter.add_chat_templates();
  add_sampling_defaults(file, generation);
}

}  // namespace stretto::recipe
