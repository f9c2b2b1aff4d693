// What a run must agree on with the earlier one whose checkpoint or weights it goes on from.
#pragma once

#include "recipes/recipe.h"

namespace stretto::recipe {

// The recipe that a run's folder holds, with every default filled in.
Setting saved_recipe(const Catalogue& catalogue, const std::string& folder);

// Tells the context what the earlier run learned from its data. `checkpoint` may be one's bytes.
void recall_earlier_run(const Setting& recipe, const std::string& checkpoint,
                        ModelContext& context);

// For `autoresume`. The checkpoint would silently overrule some changes, and others would spoil the
// run's record. `files` are those that the data would now give the folder.
void check_is_same_run(const Catalogue& catalogue, const Setting& recipe,
                       const std::map<std::string, std::string>& files, const std::string& folder);

// For `load_path`: makes the recipe's rates outlast the checkpoint's, and the record true.
void follow_recipe_after_loading(const Catalogue& catalogue, const Setting& recipe,
                                 TrainerOptions& options);

// The first of the data's keys that would hold other samples out than before, or null.
const Setting* changed_split(const Setting& data, const Setting& before);

}  // namespace stretto::recipe
