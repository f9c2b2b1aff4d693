// Carries out a resolved recipe.
#pragma once

#include "recipes/recipe.h"
#include "stretto/trainer/trainer.h"

namespace stretto::recipe {

struct Training {
  Trainer trainer;  // it has claimed its `save_folder`, and loaded any checkpoint
  ModelContext context;
  data::Table examples;  // the rows for `show_predictions`
  DataSource source;
  Setting recipe;
  std::string best_by;  // the metric that chooses the weights, if any does
};

// `checkpoint`, if given, is one's bytes to start from.
Training prepare_training(const Catalogue& catalogue, Setting recipe,
                          const parallel::World& world = {}, std::string checkpoint = {});

// A language model's training samples. No weights are fetched.
std::pair<data::Dataset, data::Tokenizer> read_token_samples(const Catalogue& catalogue,
                                                             Setting recipe);

// A Trainer to score a finished run's model, with its own recipe and these overrides.
Training prepare_evaluation(const Catalogue& catalogue, const std::string& path,
                            const std::vector<std::string>& overrides);

// A finished run's recipe, and its model with the trained weights.
struct FinishedRun {
  Setting recipe;
  ModelContext context;
  Model model;
  std::string folder;  // with its config.json, if it has one
};

// Its module gives the label's own units, and is not for training. `path` is a run's folder or one
// of its files of weights.
FinishedRun open_run(const Catalogue& catalogue, const std::string& path);
// The same, or else a hub's model or a folder that has a trained head.
FinishedRun open_model(const Catalogue& catalogue, const std::string& name);
// The same as users have it.
Run as_run(const Catalogue& catalogue, const FinishedRun& finished);
// A run's memory_limit, if it was set for this kind of device. Zero if not, or if it is no run.
int64_t memory_limit_of(const std::string& run, Device device);

}  // namespace stretto::recipe
