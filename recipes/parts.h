// Builds the parts that a resolved recipe names, for training or for a finished run.
#pragma once

#include "recipes/options.h"

namespace stretto::recipe {

template <class Entries>
const Task& task_of(const Entries& entries, const Setting& keys) {
  return entries.at(keys["name"].string()).task;
}

// Checks that the model and the data go together, and lets each fill in the recipe and the context.
void prepare_tasks(const Catalogue& catalogue, Setting& recipe, ModelContext& context);
bool has_values(const Task& data, const ModelContext& context);
// Takes the input's shape and the classes from the training samples.
void learn_samples(const data::Dataset& train, const Task& task, ModelContext& context);
// Sets the options' loaders, and settles what the recipe leaves to the data.
DataSource add_data(const Catalogue& catalogue, Setting& recipe, ModelContext& context,
                    TrainerOptions& options);
Evaluators make_evaluators(const Setting& keys, const DataSource& source,
                           const ModelContext& trained);

// Its weights take no memory.
nn::Module meta_model(const Catalogue& catalogue, const Setting& keys, ModelContext context);
Model make_model(const Catalogue& catalogue, const Setting& recipe, const ModelContext& context);
Handle<Metric> make_metric(const Catalogue& catalogue, Setting keys, const ModelContext& context);
optim::Optimizer make_optimizer(const Catalogue& catalogue, const Setting& section,
                                const nn::Module& module);

}  // namespace stretto::recipe
