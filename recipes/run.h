// Carries out a resolved recipe.
#pragma once

#include "recipes/recipe.h"
#include "stretto/trainer/trainer.h"

namespace stretto::recipe {

struct Training {
  Trainer trainer;  // it has claimed its `save_folder`, and loaded any checkpoint
  ModelContext context;
  data::Table examples;  // the rows for `show_predictions`
};

// `checkpoint`, if given, is one's bytes to start from.
Training prepare_training(const Catalogue& catalogue, Setting recipe,
                          const parallel::World& world = {}, std::string checkpoint = {});

// A language model's training samples. No weights are fetched.
std::pair<data::Dataset, data::Tokenizer> read_token_samples(const Catalogue& catalogue,
                                                             Setting recipe);

// A Trainer to score a finished run's model, with its own recipe and these overrides.
Trainer prepare_evaluation(const Catalogue& catalogue, const std::string& folder,
                           const std::vector<std::string>& overrides);

// A finished run's recipe, and its model with the trained weights.
struct FinishedRun {
  Setting recipe;
  ModelContext context;
  Model model;
};

// Its module gives the label's own units, and is not for training.
FinishedRun open_run(const Catalogue& catalogue, const std::string& folder);
// The same as users have it.
Run as_run(const Catalogue& catalogue, const FinishedRun& finished);
// A run's memory_limit, if it was set for this kind of device. Zero if not, or if it is no run.
int64_t memory_limit_of(const std::string& folder, Device device);

}  // namespace stretto::recipe
