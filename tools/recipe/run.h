// Carries out a resolved recipe.
#pragma once

#include "stretto/trainer/loggers.h"
#include "tools/recipe/recipe.h"

namespace stretto::recipe {

// The resolved recipe's name in a run folder.
constexpr const char* kRecipeFile = "config.yaml";

// Trains into the recipe's `save_folder`, and returns the last training and evaluation results.
// `announce` is told in a line what is about to be trained.
Scalars train(const Catalogue& catalogue, const Setting& recipe,
              const std::vector<Handle<Logger>>& loggers,
              const std::function<void(const std::string&)>& announce);

// Scores a finished run's model, with its own recipe and these overrides.
Scalars evaluate(const Catalogue& catalogue, const std::string& folder,
                 const std::vector<std::string>& overrides);

}  // namespace stretto::recipe
