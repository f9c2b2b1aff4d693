// BERT and GPT-2 in a recipe: where their sizes, tokenizers and weights come from.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/json.h"
#include "recipes/catalogue.h"
#include "stretto/algorithms/surgery.h"
#include "stretto/data/hub.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/gpt2.h"
#include "stretto/nn/pretrained.h"

namespace stretto::recipe {
namespace {

using detail::dump_json;
using detail::Json;
using detail::parse_json;
using detail::try_parse_json;
using models::BertConfig;
using models::Gpt2Config;
using Objective = TextSetup::Objective;

std::string read_config(const std::string& name) {
  const std::string path = hub::fetch(name, hub::Files::config);
  std::error_code unreadable;
  return detail::read_file(std::filesystem::is_directory(path, unreadable) ? path + "/config.json"
                                                                           : path);
}

template <class Config>
Config with_overrides(const Config& config, const Setting& overrides) {
  Json json = parse_json(config.to_json());
  std::vector<std::string> known;
  for (const auto& [key, value] : json.items()) known.push_back(key);
  for (const Setting& item : overrides.items) {
    if (!json.contains(item.key)) refuse_unknown("key", item.key, known, overrides.path + ".");
    const Json value = try_parse_json(item.text);
    json[item.key] = value.is_null() && !item.is_null() ? Json(item.text) : value;
  }
  return Config::from_json(dump_json(json));
}

void fit_to(const data::Tokenizer& tokenizer, BertConfig& config) {
  config.vocab_size = tokenizer.vocab_size();
  config.pad_token_id = tokenizer.find("[PAD]");
}
void fit_to(const data::Tokenizer& tokenizer, Gpt2Config& config) {
  config.vocab_size = tokenizer.vocab_size();
  config.bos_token_id = config.eos_token_id = tokenizer.separator_id();
}

void set_dropout(double p, BertConfig& config) {
  config.classifier_dropout = config.hidden_dropout_prob = config.attention_probs_dropout_prob = p;
}
void set_dropout(double p, Gpt2Config& config) {
  config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = p;
}

int64_t positions_of(const BertConfig& config) { return config.max_position_embeddings; }
int64_t positions_of(const Gpt2Config& config) { return config.n_positions; }

// The architecture is checked first, before anything large is downloaded.
template <class Config>
TextSetup from_recipe(const Setting& keys, Objective objective) {
  const Setting& pretrained = keys["pretrained"];
  const Setting& given = keys["config"];
  const Setting& file = given.is_null() || given.is_map() ? pretrained : given;
  Config config = file.is_null() ? Config::named(keys["size"].string()) : file.naming_errors([&] {
    return Config::from_json(read_config(file.string()));
  });
  const Setting& source = keys["tokenizer"].is_null() ? pretrained : keys["tokenizer"];
  if (source.is_null())
    fail<ValueError>(
        "it needs pretrained or, to start from scratch, a tokenizer: a hub name or a folder.");
  const data::Tokenizer tokenizer = source.naming_errors(
      [&] { return data::Tokenizer::load(hub::fetch(source.string(), hub::Files::tokenizer)); });
  if (file.is_null()) fit_to(tokenizer, config);
  if (const std::optional<double> p = keys["dropout"].optional_real()) {
    if (*p < 0 || *p >= 1) keys["dropout"].refuse("at least 0 and below 1");
    set_dropout(*p, config);
  }
  config = with_overrides(config, given);
  if (tokenizer.vocab_size() > config.vocab_size)
    fail<ValueError>(
        "the tokenizer has {} tokens, but the model's vocab_size is {}. Use the model's own "
        "tokenizer.",
        tokenizer.vocab_size(), config.vocab_size);
  return {objective, tokenizer, config.to_json(), positions_of(config), pretrained.text};
}

template <class Config>
TextSetup prepare(const Setting& keys, const std::string& run_folder, Objective objective) {
  if (run_folder.empty())
    return keys.naming_errors([&] { return from_recipe<Config>(keys, objective); });
  const Config config = Config::from_json(read_config(run_folder));
  return {objective, data::Tokenizer::load(run_folder), config.to_json(), positions_of(config)};
}

nn::Module with_weights(const Setting& keys, const ModelContext& context,
                        const std::function<nn::Module()>& make) {
  const std::string& pretrained = context.text->pretrained;
  if (pretrained.empty()) return nn::initialize(make(), context.seed);
  return models::from_pretrained(
      make, hub::fetch(pretrained, hub::Files::weights),
      {context.seed, keys["memory_map"].boolean(), algorithms::builtin_surgeries()});
}

Model make_classifier(const Setting& keys, const ModelContext& context) {
  const nn::Module net = with_weights(keys, context, [&] {
    return models::BertClassifier(BertConfig::from_json(context.text->config),
                                  context.num_outputs());
  });
  return context.is_regression() ? regressor(net) : classifier(net);
}

Model make_pretraining(const Setting& keys, const ModelContext& context) {
  return language_model(with_weights(keys, context, [&] {
    return models::BertPretraining(BertConfig::from_json(context.text->config),
                                   keys["next_sentence"].boolean());
  }));
}

Model make_gpt2(const Setting& keys, const ModelContext& context) {
  return language_model(with_weights(
      keys, context, [&] { return models::Gpt2(Gpt2Config::from_json(context.text->config)); }));
}

std::vector<Key> text_keys(Key size) {
  return {{"pretrained", "null",
           "a hub name, a folder or a run, whose config, tokenizer and weights to start from"},
          {"memory_map", "false", "whether those weights stay in their file, outside memory_limit"},
          {"tokenizer", "null", "a hub name or a folder; needed without pretrained"},
          size,
          {"config", "null", "a config.json to use instead, or a map of changes to its keys"},
          {"dropout", "null", "one probability for every dropout; by default the config's"}};
}

}  // namespace

std::optional<TextSetup> prepare_text(const Setting& model, const std::string& run_folder) {
  const std::string& name = model["name"].string();
  if (name == "gpt2") return prepare<Gpt2Config>(model, run_folder, Objective::next_token);
  if (name == "bert_classifier") return prepare<BertConfig>(model, run_folder, Objective::label);
  if (name != "bert_pretraining") return std::nullopt;
  return prepare<BertConfig>(
      model, run_folder,
      model["next_sentence"].boolean() ? Objective::masked_pairs : Objective::masked_tokens);
}

std::vector<ModelEntry> text_models() {
  const std::vector<Key> bert_keys =
      text_keys({"size", "base", "without pretrained: tiny, mini, small, medium, base or large"});
  std::vector<Key> pretraining_keys = bert_keys;
  pretraining_keys.push_back(
      {"next_sentence", "false", "whether to predict too if one text follows another"});
  return {
      {{"bert_classifier", "BERT, for a class or a value from a text or a pair", bert_keys},
       make_classifier},
      {{"bert_pretraining", "BERT, for masked tokens", pretraining_keys}, make_pretraining},
      {{"gpt2", "GPT-2, for each next token",
        text_keys({"size", "small", "without pretrained: tiny, small, medium, large or xl"})},
       make_gpt2},
  };
}

}  // namespace stretto::recipe
