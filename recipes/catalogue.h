// What a recipe can name: each entry with its keys, their defaults, and how to build it.
#pragma once

#include <functional>

#include "recipes/setting.h"
#include "stretto/data/image_sets.h"
#include "stretto/data/images.h"
#include "stretto/data/table_encoder.h"
#include "stretto/trainer/state.h"

namespace stretto::recipe {

struct Key {
  const char* name;
  const char* fallback;  // as YAML, or kRequired
  const char* help;
};

constexpr const char* kRequired = nullptr;

struct Description {
  std::string name;
  std::string summary;
  std::vector<Key> keys;
};

// `make` is given a map that has every one of the keys.
template <class Signature>
struct Entry : Description {
  std::function<Signature> make;
};

// What a model of text needs of its data, and is then built from.
struct TextSetup {
  enum class Objective : std::uint8_t { label, masked_tokens, masked_pairs, next_token };

  Objective objective;
  data::Tokenizer tokenizer;
  std::string config;  // a config.json's contents
  int64_t positions;
  std::string pretrained;  // empty if the weights are new, or come from a run's own folder
};

// What a model must fit.
struct ModelContext {
  Shape input_shape;  // of one sample
  std::vector<std::string> class_names;
  std::optional<data::TableEncoder> table;
  std::uint64_t seed = 0;
  std::optional<TextSetup> text;
  bool is_finished = false;  // then a run's own weights follow, and no pretrained ones are needed
  bool has_values = false;   // whether a host program's labels are values, and not classes

  bool is_regression() const {
    return table ? table->options.task == data::Task::regression : has_values;
  }
  int64_t num_outputs() const { return is_regression() ? 1 : std::ssize(class_names); }
  int64_t image_channels() const {
    if (input_shape.size() != 3)
      fail<ShapeError>("this model takes images [channels, height, width], but a sample is {}.",
                       input_shape);
    return input_shape[0];
  }
};

struct DataSource {
  std::function<data::Dataset(data::Split)> read;  // empty if the data has no such split
  std::optional<data::TableEncoder> table;
  std::shared_ptr<const data::Table> held_out;  // a table's rows for evaluation
  bool has_any_size = false;  // whether evaluation's images may be larger or smaller
};

struct Catalogue;

using ModelEntry = Entry<Model(const Setting&, const ModelContext&)>;
// A finished run passes what it learned from its training data, so that none is learned again.
using DataEntry = Entry<DataSource(const Setting&, const ModelContext& known)>;
using SchedulerEntry = Entry<optim::Scheduler(const Setting&)>;
using AlgorithmEntry = Entry<Handle<Algorithm>(const Setting&)>;
using CallbackEntry = Entry<Handle<Callback>(const Setting&)>;
using LoggerEntry = Entry<Handle<Logger>(const Setting&, const std::string& run_folder)>;
using MetricEntry = Entry<Handle<Metric>(const Setting&)>;

struct OptimizerEntry
    : Entry<optim::Optimizer(const Setting&, const std::vector<Parameter>&, const Catalogue&)> {
  bool is_sparse = false;
};

struct BuiltinRecipe {
  std::string name;
  std::string yaml;  // its first line is a comment that says what it is
};

struct Section {
  std::string key;   // in a recipe
  std::string kind;  // for `stretto list`
  std::string noun;  // for one of its entries, in errors
  bool takes_list;
};

// Registration is an ordinary call, so the linker sees everything that a recipe can reach.
struct Catalogue {
  std::vector<BuiltinRecipe> recipes;
  std::vector<ModelEntry> models;
  std::vector<DataEntry> data;
  std::vector<OptimizerEntry> optimizers;
  std::vector<SchedulerEntry> schedulers;
  std::vector<AlgorithmEntry> algorithms;
  std::vector<CallbackEntry> callbacks;
  std::vector<LoggerEntry> loggers;
  std::vector<MetricEntry> metrics;

  // Calls `visit(section, entries)` for each part of a recipe that names entries.
  template <class Visit>
  void for_each_section(Visit visit) const {
    visit(Section{"model", "models", "model", false}, models);
    visit(Section{"data", "data", "data set", false}, data);
    visit(Section{"optimizer", "optimizers", "optimizer", true}, optimizers);
    visit(Section{"scheduler", "schedulers", "scheduler", true}, schedulers);
    visit(Section{"algorithms", "algorithms", "algorithm", true}, algorithms);
    visit(Section{"callbacks", "callbacks", "callback", true}, callbacks);
    visit(Section{"loggers", "loggers", "logger", true}, loggers);
    visit(Section{"metrics", "metrics", "metric", true}, metrics);
  }
};

Catalogue builtin_catalogue();
std::vector<BuiltinRecipe> builtin_recipes();
std::vector<ModelEntry> builtin_models();
std::vector<DataEntry> builtin_data();
// These are among the two lists above.
std::vector<ModelEntry> text_models();
DataEntry text_data();
std::vector<ModelEntry> vision_models();
std::vector<DataEntry> image_data();
std::vector<OptimizerEntry> builtin_optimizers();
std::vector<SchedulerEntry> builtin_schedulers();
std::vector<AlgorithmEntry> builtin_algorithms();
std::vector<CallbackEntry> builtin_callbacks();
std::vector<LoggerEntry> builtin_loggers();
std::vector<MetricEntry> builtin_metrics();

// Adds the keys that every data set takes.
std::vector<Key> with_loader_keys(std::vector<Key> keys);
// Reads the tokenizer and the config of a model of text: from a run's folder if one is given, and
// otherwise from where the recipe says. Other models give nothing.
std::optional<TextSetup> prepare_text(const Setting& model, const std::string& run_folder);
// A text's most tokens: as set, or else all that the model has room for.
int64_t max_length_for(const Setting& max_length, const TextSetup& text);

// Fills in what the recipe says of data that a host program feeds. False for any other data.
bool describe_host_data(const Setting& data, ModelContext& context);
bool has_masks(const Setting& data);
bool wants_download(const Setting& data);
// How `predict` reads an image; nothing if the data wasn't images.
std::optional<data::ImagePreprocessing> image_preprocessing(const Setting& data,
                                                            const Shape& input_shape);
// Fills in the depth and the preprocessing that a recipe leaves to its pretrained ResNet.
void complete_from_pretrained(Setting& recipe);
void check_labels_suit_model(const Setting& recipe);

// Throws "unknown WHAT 'name'", with the nearest of `known` if one is near.
[[noreturn]] void refuse_unknown(const std::string& what, const std::string& name,
                                 const std::vector<std::string>& known,
                                 const std::string& prefix = "");

template <class Named>
const Named& find_named(const std::vector<Named>& entries, const std::string& what,
                        const std::string& name) {
  std::vector<std::string> known;
  for (const Named& entry : entries) {
    if (entry.name == name) return entry;
    known.emplace_back(entry.name);
  }
  refuse_unknown(what, name, known);
}

// Builds what a resolved section names.
template <class Entries, class... Arguments>
auto make(const Entries& entries, const Setting& section, const Arguments&... arguments) {
  return section.naming_errors([&] {
    return find_named(entries, section.path, section["name"].string()).make(section, arguments...);
  });
}

// Refuses keys that aren't listed, and adds those that are left out, in the list's order.
void complete_keys(Setting& map, const std::vector<Key>& keys);

}  // namespace stretto::recipe
