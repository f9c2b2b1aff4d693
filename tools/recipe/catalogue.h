// What a recipe can name: each entry with its keys, their defaults, and how to build it.
#pragma once

#include <functional>

#include "stretto/data/image_sets.h"
#include "stretto/trainer/state.h"
#include "tools/recipe/setting.h"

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

// What a model must fit.
struct ModelContext {
  Shape input_shape;  // of one sample
  int64_t num_classes;
  std::uint64_t seed;
};

using ModelEntry = Entry<Model(const Setting&, const ModelContext&)>;
using DataEntry = Entry<data::Dataset(const Setting&, data::Split)>;
using OptimizerEntry = Entry<optim::Optimizer(const Setting&, const std::vector<Parameter>&)>;
using SchedulerEntry = Entry<optim::Scheduler(const Setting&)>;
using AlgorithmEntry = Entry<Handle<Algorithm>(const Setting&)>;

struct BuiltinRecipe {
  std::string name;
  std::string yaml;  // its first line is a comment that says what it is
};

// Registration is an ordinary call, so the linker sees everything that a recipe can reach.
struct Catalogue {
  std::vector<BuiltinRecipe> recipes;
  std::vector<ModelEntry> models;
  std::vector<DataEntry> data;
  std::vector<OptimizerEntry> optimizers;
  std::vector<SchedulerEntry> schedulers;
  std::vector<AlgorithmEntry> algorithms;
};

Catalogue builtin_catalogue();
std::vector<BuiltinRecipe> builtin_recipes();
std::vector<ModelEntry> builtin_models();
std::vector<DataEntry> builtin_data();
std::vector<OptimizerEntry> builtin_optimizers();
std::vector<SchedulerEntry> builtin_schedulers();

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
    known.push_back(entry.name);
  }
  refuse_unknown(what, name, known);
}

// Refuses keys that aren't listed, and adds those that are left out, in the list's order.
void complete_keys(Setting& map, const std::vector<Key>& keys);

}  // namespace stretto::recipe
