// A recipe: read, overridden, checked, and with every default filled in.
#pragma once

#include "recipes/options.h"

namespace stretto::recipe {

// `source` is a built-in name or a YAML file.
Setting read_recipe(const Catalogue& catalogue, const std::string& source);
// Each override is `dotted.key=YAML`.
Setting resolve_recipe(const Catalogue& catalogue, const std::string& source,
                       const std::vector<std::string>& overrides);
Setting resolve_recipe(const Catalogue& catalogue, Setting recipe,
                       const std::vector<std::string>& overrides = {});

}  // namespace stretto::recipe
