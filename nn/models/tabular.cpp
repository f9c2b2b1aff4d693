// Models for rows of numbers, series and pairs of ids.
#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

nn::Module table(int64_t rows, int64_t size, double stddev) {
  return nn::Embedding(rows, size, {.padding_idx = 0, .sparse = true, .stddev = stddev});
}

}  // namespace

nn::Module conv1d_net(const Conv1dNetOptions& options) {
  constexpr int64_t kTaps = 5;
  constexpr int64_t kPlaces = 4;  // the head sees roughly when something happened, not only whether
  std::vector<nn::Module> layers;
  int64_t channels = options.in_channels;
  for (const int64_t size : options.channels) {
    layers.insert(layers.end(),
                  {nn::Conv1d(channels, size, kTaps,
                              {.stride = layers.empty() ? 1 : 2, .padding = kTaps / 2}),
                   nn::ReLU()});
    channels = size;
  }
  layers.insert(layers.end(), {nn::AdaptiveAvgPool1d(kPlaces), nn::Flatten()});
  if (options.dropout != 0) layers.emplace_back(nn::Dropout(options.dropout));
  layers.emplace_back(nn::Linear(channels * kPlaces, options.num_classes));
  return nn::initialize(nn::Sequential(layers), options.seed);
}

MatrixFactorization::MatrixFactorization(int64_t users, int64_t items, int64_t factors,
                                         double mean_rating)
    : user_factors(table(users, factors, 0.02)),
      item_factors(table(items, factors, 0.02)),
      user_bias(table(users, 1, 0)),
      item_bias(table(items, 1, 0)),
      mean(full({}, mean_rating)) {}

std::pair<Tensor, Tensor> MatrixFactorization::split_ids(const Tensor& ids) {
  if (ids.dim() != 2 || ids.size(1) != 2)
    fail<ShapeError>(
        "MatrixFactorization: the input must be [batch, 2], a user's and an item's id; got {}.",
        ids.shape());
  return {ids.select(1, 0), ids.select(1, 1)};
}

Tensor MatrixFactorization::forward(const Tensor& x) {
  const auto [users, items] = split_ids(x);
  return sum(user_factors(users) * item_factors(items), 1, true) + user_bias(users) +
         item_bias(items) + mean;
}

Tensor MatrixFactorization::penalty(const Tensor& ids) const {
  const auto [users, items] = split_ids(ids);
  return sum(square(
      cat({user_factors(users), item_factors(items), user_bias(users), item_bias(items)}, 1)));
}

void MatrixFactorization::members(nn::Members& list) {
  list.child("user_factors", user_factors);
  list.child("item_factors", item_factors);
  list.child("user_bias", user_bias);
  list.child("item_bias", item_bias);
  list.buffer("mean", mean);
}

}  // namespace stretto::models
