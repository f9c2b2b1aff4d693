#include "recipes/catalogue.h"

#include <algorithm>
#include <numeric>

namespace stretto::recipe {
namespace {

// Levenshtein's distance.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced =
          diagonal + (std::tolower(static_cast<unsigned char>(letter)) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

Catalogue builtin_catalogue() {
  return {builtin_recipes(),    builtin_models(),     builtin_data(),
          builtin_optimizers(), builtin_schedulers(), builtin_algorithms(),
          builtin_callbacks(),  builtin_loggers(),    builtin_metrics()};
}

void refuse_unknown(const std::string& what, const std::string& name,
                    const std::vector<std::string>& known, const std::string& prefix) {
  const auto nearest =
      std::min_element(known.begin(), known.end(), [&](const std::string& a, const std::string& b) {
        return edit_distance(name, a) < edit_distance(name, b);
      });
  const bool is_near =
      nearest != known.end() &&
      2 * edit_distance(name, *nearest) <= std::max<std::size_t>({name.size(), nearest->size(), 4});
  fail<ValueError>(
      "unknown {} '{}{}'. {}{}", what, prefix, name,
      is_near ? formatted("Did you mean '{}{}'? ", prefix, *nearest) : "",
      known.empty() ? "This version has none." : formatted("The choices are: {}.", join(known)));
}

void complete_keys(Setting& map, const std::vector<Key>& keys) {
  if (!map.is_map()) map.refuse("a map of keys and values");
  const std::string prefix = map.path.empty() ? "" : map.path + ".";
  std::vector<std::string> names;
  for (const Key& key : keys) names.emplace_back(key.name);
  for (const Setting& item : map.items) {
    if (std::find(names.begin(), names.end(), item.key) == names.end())
      refuse_unknown("key", item.key, names, prefix);
  }
  Setting complete;
  for (const Key& key : keys) {
    const Setting* given = map.find(key.name);
    if (key.fallback == kRequired && (given == nullptr || given->is_null()))
      fail<ValueError>("the recipe needs {}{}: {}.", prefix, key.name, key.help);
    complete.entry(key.name).assign(given != nullptr ? *given : parse_yaml(key.fallback, key.name));
  }
  map.assign(std::move(complete));
}

}  // namespace stretto::recipe
