// A recipe's class_weights, threshold and test_time_augmentation.
#pragma once

#include "stretto/nn/test_time_augmentation.h"
#include "stretto/recipe/task.h"

namespace stretto::recipe {

// Throws unless the run decides between two classes, or for each of several labels.
std::optional<double> threshold_of(const Setting& given, const std::vector<std::string>& classes,
                                   bool decides_each);
std::optional<nn::TestTimeAugmentation> test_time_augmentation_of(const Setting& recipe);
bool is_multilabel(const ModelContext& context);
// Changes the model's loss, its evaluation and its metrics to follow them.
void apply_decisions(const Setting& recipe, const ModelContext& context, Model& model);

}  // namespace stretto::recipe
