// The parts of a recipe that name entries of the catalogue.
#pragma once

#include "base/format.h"
#include "recipes/yaml.h"
#include "stretto/recipe/catalogue.h"

namespace stretto::recipe {

struct Section {
  std::string key;   // in a recipe
  std::string kind;  // for `stretto list`
  bool takes_list;
};

// Calls `visit(section, registry)` for each.
template <class Visit>
void for_each_section(const Catalogue& catalogue, Visit visit) {
  visit(Section{"model", "models", false}, catalogue.models);
  visit(Section{"data", "data", false}, catalogue.data);
  visit(Section{"optimizer", "optimizers", true}, catalogue.optimizers);
  visit(Section{"scheduler", "schedulers", true}, catalogue.schedulers);
  visit(Section{"algorithms", "algorithms", true}, catalogue.algorithms);
  visit(Section{"callbacks", "callbacks", true}, catalogue.callbacks);
  visit(Section{"loggers", "loggers", true}, catalogue.loggers);
  visit(Section{"metrics", "metrics", true}, catalogue.metrics);
}

// The keys that every data set takes.
struct LoaderKeys {
  int64_t batch_size = 128;
  std::optional<int64_t> eval_batch_size;
  bool shuffle = true;
  bool drop_last = false;
  std::string source;
};
void fields(LoaderKeys& o, Fields& list);

template <class Options>
std::vector<Key> default_keys() {
  Options defaults;
  return keys_of(fields_of(defaults));
}

// Refuses keys that aren't listed, and adds those that are left out, in the list's order.
void complete_keys(Setting& map, const std::vector<Key>& keys);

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

}  // namespace stretto::recipe
