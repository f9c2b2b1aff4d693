// A recipe's top-level keys, and the Trainer's options that follow from them.
#pragma once

#include "recipes/sections.h"
#include "trainer/checkpoint/learned.h"

namespace stretto::recipe {

constexpr const char* kRecipeFile = "config.yaml";
constexpr const char* kTableFile = detail::kPreprocessingFile;
constexpr const char* kDigestFile = "data.digest";

// The keys at a recipe's top level.
std::vector<Key> top_level_keys();
// Those of them that are plain maps, with their own keys.
std::vector<Description> key_maps();

Precision precision_of(const Setting& name);
Scope scope_for(const Setting& recipe, const parallel::World& world = {});
// All but the data and the model.
TrainerOptions evaluation_options(const Setting& recipe);
// All but the data, the model and the optimizer.
TrainerOptions training_options(const Catalogue& catalogue, const Setting& recipe,
                                const parallel::World& world);

}  // namespace stretto::recipe
