#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "recipes/recipe.h"

namespace stretto::cli {
namespace {

void print_keys(const std::vector<recipe::Key>& keys, bool json) {
  std::vector<Row> rows;
  for (const recipe::Key& key : keys) {
    rows.push_back({{"key", key.name}, {"default", nullptr}, {"help", key.help}});
    if (key.fallback) rows.back()[1].second = to_string(*key.fallback);
  }
  print_table(rows, json);
}

template <class Entries>
void list_entries(const Entries& entries, const ListArguments& arguments) {
  if (!arguments.name.empty()) return print_keys(entries.at(arguments.name).keys, arguments.json);
  std::vector<Row> rows;
  for (const recipe::Description& entry : entries)
    rows.push_back({{"name", entry.name}, {"summary", entry.summary}});
  print_table(rows, arguments.json);
}

void list_recipes(const recipe::Registry<recipe::RecipeEntry>& recipes,
                  const ListArguments& arguments) {
  if (!arguments.name.empty()) {
    const auto& [name, yaml] = recipes.at(arguments.name);
    return arguments.json ? print_fields({{"name", name}, {"yaml", yaml}}, true) : print(yaml);
  }
  std::vector<Row> rows;
  for (const auto& [name, yaml] : recipes)
    rows.push_back(
        {{"name", name},
         {"summary", yaml.starts_with("# ") ? yaml.substr(2, yaml.find('\n') - 2) : ""}});
  print_table(rows, arguments.json);
}

}  // namespace

void list(const recipe::Catalogue& catalogue, const ListArguments& arguments) {
  const std::string& kind = arguments.kind;
  if (kind == "recipes") return list_recipes(catalogue.recipes, arguments);
  if (kind == "tokenizers") return list_entries(catalogue.tokenizers, arguments);
  if (kind == "keys")
    return print_keys(
        arguments.name.empty()
            ? recipe::top_level_keys()
            : recipe::find_named(recipe::key_maps(), "map of keys", arguments.name).keys,
        arguments.json);
  std::vector<std::string> kinds{"recipes", "tokenizers", "keys"};
  recipe::for_each_section(catalogue, [&](const recipe::Section& section, const auto& entries) {
    if (kinds.emplace_back(section.kind) == kind) list_entries(entries, arguments);
  });
  if (kind.empty()) fail<ValueError>("say what to list: {}.", join(kinds));
  if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end())
    refuse_unknown("kind", kind, kinds);
}

}  // namespace stretto::cli
