// BERT and GPT-2 in a recipe: where their sizes, tokenizers and weights come from.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/json.h"
#include "recipes/entries/entries.h"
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

struct TextKeys {
  std::string size;
  const char* size_help;
  bool has_next_sentence_key = false;
  Setting pretrained, tokenizer, config;
  bool memory_map = false;
  std::optional<double> dropout;
  bool next_sentence = false;
};

void fields(TextKeys& o, Fields& list) {
  using enum Field::Path;
  list.add("pretrained", o.pretrained,
           "a hub name, a folder or a run, whose config, tokenizer and weights to start from")
      .path(if_present);
  list.add("memory_map", o.memory_map,
           "whether those weights stay in their file, outside memory_limit");
  list.add("tokenizer", o.tokenizer, "a hub name or a folder; needed without pretrained")
      .path(if_present);
  list.add("size", o.size, o.size_help);
  list.add("config", o.config, "a config.json to use instead, or a map of changes to its keys")
      .path(if_present);
  list.add("dropout", o.dropout, "one probability for every dropout; by default the config's")
      .at_least(0)
      .below(1);
  if (o.has_next_sentence_key)
    list.add("next_sentence", o.next_sentence,
             "whether to predict too if one text follows another");
}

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
TextSetup from_recipe(const TextKeys& keys, Objective objective, const Catalogue& catalogue) {
  const Setting& pretrained = keys.pretrained;
  const Setting& given = keys.config;
  const Setting& file = given.is_null() || given.is_map() ? pretrained : given;
  Config config = file.is_null() ? Config::named(keys.size) : file.naming_errors([&] {
    return Config::from_json(read_config(file.string()));
  });
  const Setting& source = keys.tokenizer.is_null() ? pretrained : keys.tokenizer;
  if (source.is_null())
    fail<ValueError>(
        "it needs pretrained or, to start from scratch, a tokenizer: a hub name or a folder.");
  const data::Tokenizer tokenizer =
      source.naming_errors([&] { return catalogue.load_tokenizer(source.string()); });
  if (file.is_null()) fit_to(tokenizer, config);
  if (keys.dropout) set_dropout(*keys.dropout, config);
  config = with_overrides(config, given);
  if (tokenizer.vocab_size() > config.vocab_size)
    fail<ValueError>(
        "the tokenizer has {} tokens, but the model's vocab_size is {}. Use the model's own "
        "tokenizer.",
        tokenizer.vocab_size(), config.vocab_size);
  return {objective, tokenizer, config.to_json(), positions_of(config), pretrained.text};
}

// The tokenizer and the config come from the run's folder if there is one, and else from the
// recipe.
template <class Config>
Task text_task(const TextKeys& defaults, Objective usual) {
  const auto prepare = [=](Setting& recipe, ModelContext& context) {
    const TextKeys keys = read_fields(recipe["model"], defaults, /*ignores_others=*/true);
    const Objective objective = keys.next_sentence ? Objective::masked_pairs : usual;
    if (context.run_folder.empty()) {
      context.text = recipe["model"].naming_errors(
          [&] { return from_recipe<Config>(keys, objective, *context.catalogue); });
    } else {
      const Config config = Config::from_json(read_config(context.run_folder));
      context.text = {objective, data::Tokenizer::load(context.run_folder), config.to_json(),
                      positions_of(config)};
      // Mapped weights stay in their file even on resuming.
      if (keys.memory_map && !context.is_finished) context.text->pretrained = keys.pretrained.text;
    }
    context.files["config.json"] = context.text->config;
    context.files["tokenizer.json"] = context.text->tokenizer.to_json();
  };
  return {usual == Objective::label ? Task::Target::sample : Task::Target::token, true, prepare};
}

nn::Module with_weights(const TextKeys& keys, const ModelContext& context,
                        const std::function<nn::Module()>& make) {
  const std::string& pretrained = context.text->pretrained;
  if (pretrained.empty()) return nn::initialize(make(), context.seed);
  return models::from_pretrained(make, hub::fetch(pretrained, hub::Files::weights),
                                 {context.seed, keys.memory_map, context.catalogue->surgeries});
}

Model make_classifier(const TextKeys& keys, const ModelContext& context) {
  const nn::Module net = with_weights(keys, context, [&] {
    return models::BertClassifier(BertConfig::from_json(context.text->config),
                                  context.num_outputs());
  });
  return context.has_values ? regressor(net) : classifier(net);
}

Model make_pretraining(const TextKeys& keys, const ModelContext& context) {
  return language_model(with_weights(keys, context, [&] {
    return models::BertPretraining(BertConfig::from_json(context.text->config), keys.next_sentence);
  }));
}

Model make_gpt2(const TextKeys& keys, const ModelContext& context) {
  return language_model(with_weights(
      keys, context, [&] { return models::Gpt2(Gpt2Config::from_json(context.text->config)); }));
}

}  // namespace

void add_text_models(Catalogue& c) {
  const TextKeys bert{"base", "without pretrained: tiny, mini, small, medium, base or large"};
  const TextKeys masked{bert.size, bert.size_help, true};
  const TextKeys gpt2{"small", "without pretrained: tiny, small, medium, large or xl"};
  c.add_model("bert_classifier", "BERT, for a class or a value from a text or a pair",
              text_task<BertConfig>(bert, Objective::label), make_classifier, bert);
  c.add_model("bert_pretraining", "BERT, for masked tokens",
              text_task<BertConfig>(masked, Objective::masked_tokens), make_pretraining, masked);
  c.add_model("gpt2", "GPT-2, for each next token",
              text_task<Gpt2Config>(gpt2, Objective::next_token), make_gpt2, gpt2);
}

}  // namespace stretto::recipe
