// Keeps a head's outputs meaning what they did, when its weights pass from one run to another.
#pragma once

#include "stretto/recipe/task.h"

namespace stretto::recipe {

// A run's own, transformers' id2label or timm's label_names. Empty if it has none.
std::vector<std::string> classes_of(const std::string& folder, int64_t count);
// Whether the weights in a folder have a classifier with this many outputs.
bool has_head(const std::string& folder, int64_t outputs);
// For a model that has just loaded the folder's head. It matches the classes by name, or puts a
// regressor's values on this run's scale.
void adopt_head(const nn::Module& net, const std::string& folder, const ModelContext& context);

// For a model of text that learned the standardised label: folds the scale into its last layer.
void give_label_units(const nn::Module& net, const ModelContext& context);
// Whether the folder is the run of such a model.
bool has_scaled_head(const std::string& folder);

}  // namespace stretto::recipe
