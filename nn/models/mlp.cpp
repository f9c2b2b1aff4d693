#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {

nn::Module mlp(const MlpOptions& options) {
  if (!(options.dropout >= 0 && options.dropout < 1))
    fail<ValueError>("mlp: dropout must be at least 0 and below 1; got {}.", options.dropout);
  std::vector<nn::Module> layers{nn::Flatten()};
  int64_t features = options.in_features;
  for (const int64_t size : options.hidden) {
    layers.insert(layers.end(), {nn::Linear(features, size), nn::ReLU()});
    if (options.dropout > 0) layers.emplace_back(nn::Dropout(options.dropout));
    features = size;
  }
  layers.emplace_back(nn::Linear(features, options.num_classes));
  return nn::initialize(nn::Sequential(layers), options.seed);
}

}  // namespace stretto::models
