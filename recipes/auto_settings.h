// The values that a recipe leaves as `auto`. They are settled before the recipe is saved.
#pragma once

#include "recipes/options.h"

namespace stretto::recipe {

// The optimizer's, once the model is known.
void settle_rates(Setting& recipe, const ModelContext& context);
// data.batch_size and max_duration, from the number of training samples, which may be unknown and
// 0.
void settle_sizes(Setting& recipe, int64_t samples);
// class_weights becomes a weight for each class, by name.
void settle_class_weights(Setting& recipe, const data::Dataset& train, const ModelContext& context);
// Adds keep_best's callback, and returns the metric that it watches, or "".
std::string add_best_weights(const Setting& recipe, const ModelContext& context,
                             TrainerOptions& options);

// Of these names, such as "eval/accuracy", the one that says most of a model's quality.
std::string main_metric(const std::function<bool(const std::string&)>& is_logged);

}  // namespace stretto::recipe
