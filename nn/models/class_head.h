// The last layer of a classifier or a regressor, when its weights come from another run.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models::detail {

// The head's rows were trained for the classes `trained`, and are now to stand for `wanted`. Rows
// move with their names, and a class that had none gets a new one. It says what it did.
// `trained` is empty if the names are unknown. `source` is for the notes.
void match_classes(const nn::Module& model, const std::vector<std::string>& trained,
                   const std::vector<std::string>& wanted, const std::string& source,
                   std::uint64_t seed);

// Makes the head give `scale` times its value, plus `shift`.
void rescale_head(const nn::Module& model, double scale, double shift);
// For weights that had another number of classes. Their head takes the model's size: a class that
// both have keeps its row, and any other has the model's. With none in common, nothing changes.
void resize_head(NamedTensors& weights, const nn::Module& model,
                 const std::vector<std::string>& trained, const std::vector<std::string>& own);

}  // namespace stretto::models::detail
