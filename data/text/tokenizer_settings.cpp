#include "data/text/tokenizer_settings.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/format.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

// Such as "Bert" for BertTokenizerFast, or "" if none is named.
std::string tokenizer_class_in(const Json& settings) {
  const Json name = settings.value("tokenizer_class", Json());
  return name.is_string()
             ? name.get<std::string>().substr(0, name.get<std::string>().find("Tokenizer"))
             : "";
}

bool is_like_bert(const std::string& name) {
  constexpr std::array kAlike = {"Bert",       "DistilBert",  "Electra",
                                 "MobileBert", "SqueezeBert", "ConvBert"};
  return std::ranges::count(kAlike, name) > 0;
}

// Returns whether it changed the step.
bool apply_setting(const Json& settings, const char* key, Json& step, const char* step_key) {
  if (!settings.contains(key) || step.value(step_key, Json()) == settings[key]) return false;
  notify(formatted(
      "tokenizer_config.json sets {} to {}, which overrides tokenizer.json, as in transformers.",
      key, dump_json(settings[key])));
  step[step_key] = settings[key];
  return true;
}

}  // namespace

std::vector<std::string> special_tokens_in(const Setting& settings) {
  std::vector<std::string> tokens;
  std::set<std::string> seen{""};
  for (const char* key :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token",
        "additional_special_tokens", "extra_special_tokens"}) {
    const Setting* given = settings.find(key);
    for (const Setting& token : given != nullptr ? given->list() : std::vector<Setting>()) {
      const Setting* content = token.find("content");
      const std::string& text = content != nullptr ? content->text : token.text;
      if (seen.insert(text).second) tokens.push_back(text);
    }
  }
  return tokens;
}

std::string with_class_settings(std::string document, const Json& settings) {
  const std::string name = tokenizer_class_in(settings);
  const bool may_be_bert = (name.empty() || is_like_bert(name)) && !settings.empty() &&
                           document.find("\"BertNormalizer\"") != std::string::npos;
  const bool adds_space =
      (name == "GPT2" || name == "Roberta") && settings.value("add_prefix_space", Json()) == true;
  if (!may_be_bert && !adds_space) return document;
  Json steps = parse_json(document);
  const auto is_a = [&](const char* step, const char* type) {
    return steps.contains(step) && steps[step].contains("type") && steps[step]["type"] == type;
  };
  bool has_changed = false;
  if (may_be_bert && is_a("normalizer", "BertNormalizer")) {
    for (const auto& [key, step_key] : {std::pair("do_lower_case", "lowercase"),
                                        {"strip_accents", "strip_accents"},
                                        {"tokenize_chinese_chars", "handle_chinese_chars"}})
      has_changed |= apply_setting(settings, key, steps["normalizer"], step_key);
  }
  if (adds_space && is_a("pre_tokenizer", "ByteLevel"))
    has_changed |=
        apply_setting(settings, "add_prefix_space", steps["pre_tokenizer"], "add_prefix_space");
  if (has_changed) return dump_json(steps);
  return document;
}

void require_known_class(const Json& settings, const Json& config, bool is_bert) {
  constexpr const char* kRemedy = "Save it again with transformers, which writes a tokenizer.json.";
  const char* usual = is_bert ? "BERT" : "GPT-2";
  const std::string name =
      tokenizer_class_in(settings.contains("tokenizer_class") ? settings : config);
  if (!name.empty() && (is_bert ? !is_like_bert(name) : name != "GPT2"))
    fail<ValueError>(
        "its class is {}Tokenizer, and from a bare vocabulary Stretto builds only {}'s. {}", name,
        usual, kRemedy);
  // These have the same files as those two, and other rules.
  const Json type = config.value("model_type", Json());
  for (const char* other :
       {"roberta", "bart", "longformer", "deberta", "opt", "clip", "qwen2", "mpnet", "esm"}) {
    if (name.empty() && type == other)
      fail<ValueError>(
          "its model is a {}, and from a bare vocabulary Stretto builds only {}'s tokenizer. {}",
          other, usual, kRemedy);
  }
  for (const auto& [key, supported] : {std::pair<const char*, Json>("add_bos_token", false),
                                       {"add_eos_token", false},
                                       {"do_basic_tokenize", true},
                                       {"never_split", Json::array()}}) {
    if (const Json value = settings.value(key, Json()); !value.is_null() && value != supported)
      fail<ValueError>("it sets {} to {}, which Stretto can't apply to a bare vocabulary. {}", key,
                       dump_json(value), kRemedy);
  }
}

}  // namespace stretto::detail
