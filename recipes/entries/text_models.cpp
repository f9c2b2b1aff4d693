// Model families in a recipe: where their configs, tokenizers and weights come from.
#include <algorithm>

#include "algorithms/lora_defaults.h"
#include "base/files.h"
#include "nn/compact_weights.h"
#include "nn/models/text/source_config.h"
#include "nn/tree.h"
#include "recipes/base_model.h"
#include "recipes/chat.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/sentence_pooling.h"
#include "recipes/pretrained_head.h"
#include "recipes/pretrained_source.h"
#include "stretto/data/hub.h"
#include "stretto/nn/pretrained.h"
#include "tensor/weight_files.h"

namespace stretto::recipe {
namespace {

using models::HeadKind;
using models::ModelFamily;

// The heads that a recipe can name, each under the name that takes any family.
struct HeadEntry {
  HeadKind kind;
  const char* name;
  const char* purpose;
  TextSetup::Objective objective;
  Task::Target target = Task::Target::token;
};

constexpr std::array<HeadEntry, 5> kHeadEntries = {
    {{HeadKind::classification, "text_classifier", "a class or a value from a text or a pair",
      TextSetup::Objective::label, Task::Target::sample},
     {HeadKind::token_classification, "token_classifier", "a tag for each word",
      TextSetup::Objective::tags, Task::Target::word},
     {HeadKind::none, "text_embedder", "a vector that stands for a text",
      TextSetup::Objective::embedding, Task::Target::match},
     {HeadKind::masked_lm, "masked_lm", "masked tokens", TextSetup::Objective::masked_tokens},
     {HeadKind::causal_lm, "causal_lm", "each next token", TextSetup::Objective::next_token}}};

struct TextKeys {
  // These two say which entry this is. Without a family, the config chooses one.
  HeadEntry entry;
  std::shared_ptr<const ModelFamily> family;

  std::string size;
  Setting pretrained, tokenizer, config;
  bool memory_map = false;
  // Runs of the entries that the first release had stay whole.
  bool save_base = family && (family->model_type == "bert" || family->model_type == "gpt2");
  std::vector<std::string> special_tokens;
  std::optional<double> dropout;
  bool next_sentence = false;
  Quantization quantize = Quantization::none;
  PoolingKeys embedding;

  bool has_labels() const {
    return entry.kind == HeadKind::classification || entry.kind == HeadKind::token_classification;
  }
  HeadKind head() const {
    return next_sentence ? HeadKind::masked_lm_and_next_sentence : entry.kind;
  }
};

std::string size_help(const ModelFamily& family) {
  std::vector<std::string> names;
  for (const auto& [name, config] : family.sizes) names.push_back(name);
  const std::string last = names.back();
  names.pop_back();
  return "without pretrained: " + (names.empty() ? last : join(names) + " or " + last);
}

void fields(TextKeys& o, Fields& list) {
  using enum Field::Path;
  list.add("pretrained", o.pretrained,
           "a hub name, a folder, a run or a PEFT adapter, whose config, tokenizer and weights to "
           "start from")
      .path(if_present);
  list.add("memory_map", o.memory_map,
           "whether those weights stay in their file, outside memory_limit");
  list.add("quantize", o.quantize, "int8 or int4, to compress the frozen weights that lora adapts",
           {{"", Quantization::none}, {"int8", Quantization::int8}, {"int4", Quantization::int4}});
  list.add("save_base", o.save_base,
           "whether the run's files also hold those that stay frozen, as under LoRA");
  list.add("tokenizer", o.tokenizer, "a hub name or a folder; needed without pretrained")
      .path(if_present);
  list.add("special_tokens", o.special_tokens, "new ones to add; the embedding grows, and trains");
  if (o.family && !o.family->sizes.empty())
    list.add("size", o.size, size_help(*o.family)).may_be_null();
  list.add("config", o.config, "a config.json to use instead, or a map of changes to its keys")
      .path(if_present);
  list.add("dropout", o.dropout, "one probability for every dropout; by default the config's")
      .at_least(0)
      .below(1);
  if (o.entry.kind == HeadKind::none) o.embedding.add_to(list);
  if (o.entry.kind == HeadKind::masked_lm &&
      (!o.family || o.family->has_head(HeadKind::masked_lm_and_next_sentence)))
    list.add("next_sentence", o.next_sentence,
             "whether to predict too if one text follows another");
}

struct Architecture {
  ModelFamily family;
  Setting config;
  Setting source;  // the config.json that it came from, whose other keys an export keeps
};

Architecture read_architecture(const std::string& name, const TextKeys& keys,
                               const Catalogue& catalogue) {
  const std::string json = PretrainedSource(name).config();
  const ModelFamily family = models::find_family(catalogue.families, json);
  if (keys.family && keys.family->model_type != family.model_type)
    fail<ValueError>(
        "config.json describes the architecture \"{}\", but this model is \"{}\". The model {} "
        "takes any family.",
        family.model_type, keys.family->model_type, keys.entry.name);
  family.head(keys.head());  // throws if it has none
  if (family.has_head(HeadKind::image_classification))
    fail<ValueError>("\"{}\" is a model of images. Use image_classifier.", family.model_type);
  Architecture model{family, family.read_config(json), parse_json_setting(json)};
  if (const Setting* tied = model.source.find("tie_word_embeddings");
      tied != nullptr && tied->text == "false" && keys.entry.target == Task::Target::token &&
      model.config.find(tied->key) == nullptr)
    fail<ValueError>(
        "config.json sets tie_word_embeddings to false, but Stretto's \"{}\" always ties its head.",
        family.model_type);
  return model;
}

Architecture new_architecture(const TextKeys& keys) {
  if (!keys.family)
    fail<ValueError>(
        "{} learns its family from a config.json. Set pretrained, or config to a file.",
        keys.entry.name);
  const ModelFamily& family = *keys.family;
  return {family, family.sizes.empty() ? family.complete({Setting::Kind::map})
                                       : family.config_of_size(keys.size)};
}

void fit_to(const data::Tokenizer& tokenizer, const ModelFamily& family, Setting& config) {
  const auto set = [&](const char* key, std::optional<int64_t> value) {
    if (config.find(key) != nullptr) config.entry(key).assign(to_setting(value));
  };
  set("vocab_size", tokenizer.vocab_size());
  set("pad_token_id", tokenizer.find(family.pad_token));
  set("bos_token_id", tokenizer.separator_id());
  set("eos_token_id", tokenizer.separator_id());
}

void apply_changes(const TextKeys& keys, const ModelFamily& family, Setting& config) {
  if (keys.dropout) {
    if (family.dropout_keys.empty())
      fail<ValueError>("dropout must be left out, since \"{}\" has none.", family.model_type);
    for (const std::string& key : family.dropout_keys)
      config.entry(key).assign(to_setting(keys.dropout));
  }
  std::vector<std::string> known;
  for (const Setting& item : config.items) known.push_back(item.key);
  for (const Setting& item : keys.config.items) {
    if (config.find(item.key) == nullptr)
      refuse_unknown("key", item.key, known, keys.config.path + ".");
    config.entry(item.key) = item;  // with its path in the recipe, for errors
  }
  config = family.complete(config);
}

TextSetup text_setup(const TextKeys& keys, const Architecture& model,
                     const data::Tokenizer& tokenizer) {
  const Setting config = models::detail::with_source_keys(model.family, model.config, model.source);
  return {keys.next_sentence ? TextSetup::Objective::masked_pairs : keys.entry.objective, tokenizer,
          model.family.write_config(config),
          model.config[model.family.positions_key].integer() - model.family.unused_positions};
}

// The architecture is checked first, before anything large is downloaded.
TextSetup from_recipe(const TextKeys& keys, const Catalogue& catalogue) {
  const Setting& file =
      keys.config.is_null() || keys.config.is_map() ? keys.pretrained : keys.config;
  Architecture model = file.is_null() ? new_architecture(keys) : file.naming_errors([&] {
    return read_architecture(file.string(), keys, catalogue);
  });
  const Setting& source = keys.tokenizer.is_null() ? keys.pretrained : keys.tokenizer;
  if (source.is_null())
    fail<ValueError>(
        "it needs pretrained or, to start from scratch, a tokenizer: a hub name or a folder.");
  const data::Tokenizer tokenizer = source.naming_errors([&] {
    return catalogue.load_tokenizer(
        keys.tokenizer.is_null() ? PretrainedSource(source.string()).tokenizer() : source.string());
  });
  if (file.is_null()) fit_to(tokenizer, model.family, model.config);
  apply_changes(keys, model.family, model.config);
  const int64_t size = model.config["vocab_size"].integer();
  if (tokenizer.vocab_size() > size)
    fail<ValueError>(
        "the tokenizer has {} tokens, but the model's vocab_size is {}. Use the model's own "
        "tokenizer.",
        tokenizer.vocab_size(), size);
  const data::Tokenizer grown = tokenizer.with_special_tokens(keys.special_tokens);
  model.config.entry("vocab_size").assign(to_setting(std::max(size, grown.vocab_size())));
  return text_setup(keys, model, grown);
}

// The tokenizer and the config come from the run's folder if there is one, and else from the
// recipe.
void prepare_text(const Setting& map, const TextKeys& keys, ModelContext& context) {
  const std::string& run = context.run_folder;
  if (run.empty()) {
    context.text = map.naming_errors([&] { return from_recipe(keys, *context.catalogue); });
  } else {
    const Architecture model = read_architecture(run, keys, *context.catalogue);
    context.text = text_setup(keys, model, data::Tokenizer::load(run));
  }
  // Mapped weights stay in their file even on resuming.
  if (run.empty() || (keys.memory_map && !context.is_finished))
    context.text->pretrained = keys.pretrained.text;
  if (const std::string& source = run.empty() ? keys.pretrained.text : run;
      keys.entry.kind == HeadKind::causal_lm && !source.empty()) {
    if (const std::string generation = read_generation_config(source); !generation.empty())
      context.files[kGenerationFile] = generation;
  }
  if (context.base_model)
    context.text->pretrained = locate_base(*context.base_model, keys.pretrained.text, run);
  // A merged adapter changes the base, so no other files hold these weights.
  context.text->saves_base = keys.save_base || (run.empty() && !keys.pretrained.is_null() &&
                                                is_adapter(keys.pretrained.text));
  context.files["config.json"] = context.text->config;
  context.files["tokenizer.json"] = context.text->tokenizer.to_json();
  if (const Setting& settings = context.text->tokenizer.settings(); !settings.items.empty())
    context.files["tokenizer_config.json"] = to_json(settings);
}

// Weights from load_path may have been trained in f32, and a 16-bit layer would round them.
bool freezes_base(const Setting& recipe) {
  const bool has_lora = std::ranges::any_of(recipe["algorithms"].list(), [](const Setting& method) {
    return method["name"].text == "lora";
  });
  if (const Setting* quantize = recipe["model"].find("quantize");
      quantize != nullptr && !quantize->is_null() && !has_lora)
    quantize->refuse("null unless algorithms has lora, since quantised weights can't train");
  return has_lora && recipe["load_path"].is_null();
}

nn::Module build_network(const TextKeys& keys, const ModelContext& context, int64_t num_labels) {
  const ModelFamily family = models::find_family(context.catalogue->families, context.text->config);
  return family.build(keys.head(), family.read_config(context.text->config),
                      {.num_labels = num_labels});
}

// A new token means nothing until its rows have trained, so LoRA must not freeze them.
void keep_token_layers_training(const TextKeys& keys, const ModelContext& context,
                                Setting& methods) {
  const auto lora = std::ranges::find(methods.items, "lora",
                                      [](const Setting& method) { return method["name"].text; });
  if (keys.special_tokens.empty() || lora == methods.items.end()) return;
  const nn::Module model = nn::detail::uninitialized(
      [&] { return build_network(keys, context, keys.has_labels() ? 1 : 0); });
  const int64_t tokens = models::origin_of(model).config["vocab_size"].integer();
  std::vector<std::string> whole =
      detail::with_model_defaults(read_fields(*lora, LoraOptions(), /*ignores_others=*/true), model)
          .modules_to_save;
  for (const auto& [path, part] : model.named_modules()) {
    const nn::WeightedLayer* layer = nn::detail::matrix_layer(part);
    if (layer != nullptr && layer->weight.size(0) == tokens && std::ranges::count(whole, path) == 0)
      whole.push_back(path);
  }
  lora->entry("modules_to_save").assign(to_setting(whole));
}

// Frozen weights that are random would stay so.
void require_trained_blocks(const TextKeys& keys, const Setting& recipe) {
  const bool is_new = keys.pretrained.is_null() && recipe["load_path"].is_null();
  for (const Setting& method : recipe["algorithms"].list()) {
    if (method["name"].text == "freeze_blocks" && (is_new || !keys.special_tokens.empty()))
      fail<ValueError>(
          "freeze_blocks would leave {} untrained. Take it out, as by 'algorithms=[]'.",
          is_new ? "a new model's first layers" : "the new special_tokens");
  }
}

nn::Module load_network(const TextKeys& keys, const ModelContext& context,
                        const std::function<nn::Module()>& make) {
  const PretrainedSource source(context.text->pretrained);
  models::PretrainedOptions options{.seed = context.seed,
                                    .memory_map = keys.memory_map,
                                    .grows_vocabulary = !keys.special_tokens.empty()};
  if (!source.has_adapter()) {
    options.frozen = context.text->is_frozen;
    options.quantize = keys.quantize;
    const nn::Module net = source.load(*context.catalogue, make, options);
    if (keys.has_labels()) {
      const std::string folder = hub::fetch(context.text->pretrained, hub::Files::weights);
      if (has_head(folder, context.num_outputs())) adopt_head(net, folder, context);
    }
    // A run's adapters would otherwise be all that trains, though this recipe has no lora.
    if (!options.frozen && !context.base_model && functional::merge_lora(net) > 0)
      net.requires_grad_(true);
    return net;
  }
  nn::Module merged = source.load(*context.catalogue, make, options);
  functional::merge_lora(merged);
  merged.requires_grad_(true);
  models::quantize(merged, keys.quantize);
  return merged;
}

Model make_text_model(const TextKeys& keys, const ModelContext& context) {
  const bool has_labels = keys.has_labels();
  const auto make = [&] {
    return build_network(keys, context, has_labels ? context.num_outputs() : 0);
  };
  const bool is_new = context.text->pretrained.empty();
  if (const std::string weights = context.run_folder + "/" + detail::kWholeWeights;
      is_new && !context.run_folder.empty() && keys.quantize == Quantization::none &&
      detail::is_present(weights))
    models::detail::require_config_fits(nn::detail::uninitialized(make), weights);
  const nn::Module net =
      is_new ? nn::initialize(make(), context.seed) : load_network(keys, context, make);
  if (is_new) models::quantize(net, keys.quantize);
  if (keys.head() == HeadKind::none) {
    keys.embedding.apply_to(net);
    return context.scores_pairs ? similarity_embedder(net) : contrastive_embedder(net);
  }
  if (!has_labels) return language_model(net);
  if (keys.head() == HeadKind::token_classification)
    return token_classifier(net, context.class_names);
  if (!context.has_values) return for_classes(net, context);
  if (!context.table || !context.table->scales_text_label) return regressor(net);
  Model model = standardized_regressor(net, *context.table);
  model.forward = [scaled = to_label_units(*context.table)](const nn::Module& module,
                                                            const Batch& batch) {
    return scaled(module(batch.tensors()));
  };
  return model;
}

// A tagger and an embedder predict from one text, whatever they were trained on.
void read_plain_texts(const Setting& recipe, const ModelContext& context, Run& run) {
  run.tags_words = context.text->objective == TextSetup::Objective::tags;
  run.embeds = context.text->objective == TextSetup::Objective::embedding;
  if (!run.tags_words && !run.embeds) return;
  std::optional<int64_t> max_length;
  if (const Setting* own = recipe["data"].find("max_length")) from_setting(*own, max_length);
  run.table = text_reader(*context.text, max_length);
}

void add_text_model(Catalogue& catalogue, const std::string& name, const std::string& title,
                    const TextKeys& defaults) {
  const Task task{defaults.entry.target, true,
                  [defaults](Setting& recipe, ModelContext& context) {
                    if (defaults.entry.kind == HeadKind::none && !context.is_finished)
                      complete_pooling(recipe);
                    const TextKeys keys =
                        read_fields(recipe["model"], defaults, /*ignores_others=*/true);
                    if (!context.is_finished) require_trained_blocks(keys, recipe);
                    prepare_text(recipe["model"], keys, context);
                    keep_token_layers_training(keys, context, recipe.entry("algorithms"));
                    context.text->is_frozen = freezes_base(recipe);
                  },
                  read_plain_texts};
  catalogue.add_model(name, title + ", for " + defaults.entry.purpose, task, make_text_model,
                      defaults);
}

}  // namespace

void Catalogue::add(const models::ModelFamily& family) {
  family.check();
  if (std::ranges::count(families, family.model_type, &ModelFamily::model_type) > 0)
    fail<ValueError>("the model family '{}' is registered twice. Rename one.", family.model_type);
  const auto shared = std::make_shared<const ModelFamily>(family);
  for (const models::TaskHead& head : family.heads) {
    if (head.recipe_name.empty()) continue;
    const auto entry = std::ranges::find(kHeadEntries, head.kind, &HeadEntry::kind);
    if (entry == kHeadEntries.end())
      fail<ValueError>("'{}': a head for images or for next sentences has no recipe_name.",
                       head.recipe_name);
    add_text_model(*this, head.recipe_name, family.title.empty() ? family.model_type : family.title,
                   {*entry, shared, family.default_size});
  }
  families.push_back(family);
}

void add_text_models(Catalogue& catalogue) {
  for (const ModelFamily& family : models::builtin_families()) catalogue.add(family);
  for (const HeadEntry& entry : kHeadEntries)
    add_text_model(catalogue, entry.name, "any family", {entry});
}

}  // namespace stretto::recipe
