// A recipe's top-level keys, as the Trainer takes them.
#pragma once

#include "recipes/catalogue.h"

namespace stretto::recipe {

constexpr const char* kRecipeFile = "config.yaml";

Precision precision_of(const Setting& name);
Scope scope_for(const Setting& recipe, const parallel::World& world = {});
// What training and evaluation share.
TrainerOptions common_options(const Setting& recipe, const parallel::World& world = {});
// All but the data, the model and the optimizer.
TrainerOptions training_options(const Catalogue& catalogue, const Setting& recipe,
                                const parallel::World& world);

}  // namespace stretto::recipe
