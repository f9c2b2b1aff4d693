// A recipe: read, overridden, checked, and with every default filled in.
#pragma once

#include "recipes/catalogue.h"

namespace stretto::recipe {

// The keys at a recipe's top level.
const std::vector<Key>& top_level_keys();
// Those of them that are plain maps, with their own keys.
const std::vector<Description>& key_maps();

// `source` is a built-in name or a YAML file.
Setting read_recipe(const Catalogue& catalogue, const std::string& source);
// Each override is `dotted.key=YAML`.
Setting resolve_recipe(const Catalogue& catalogue, const std::string& source,
                       const std::vector<std::string>& overrides);
Setting resolve_recipe(const Catalogue& catalogue, Setting recipe,
                       const std::vector<std::string>& overrides = {});

}  // namespace stretto::recipe
