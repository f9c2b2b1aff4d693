#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/recurrent.h"
#include "stretto/nn/series.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {

SeriesNet::SeriesNet(const SeriesNetOptions& options)
    : input_mean(zeros({options.in_channels, 1})),
      input_scale(ones({options.in_channels, 1})),

      body_(options.body),
      dropout_(options.dropout) {
  int64_t channels = options.in_channels;
  int64_t taps = 7;
  for (const int64_t size : options.hidden) {
    if (body_ == SeriesBody::gru)
      layers.emplace_back(nn::GRU(channels, size, {.bidirectional = true}));
    else
      layers.emplace_back(
          nn::Sequential{nn::Conv1d(channels, size, taps, {.padding = taps / 2, .bias = false}),
                         nn::BatchNorm(size), nn::ReLU()});
    channels = body_ == SeriesBody::gru ? 2 * size : size;
    taps = std::max<int64_t>(taps - 2, 3);
  }
  classifier = nn::Linear(channels, options.num_classes);
}

Tensor SeriesNet::forward_inputs(const NamedTensors& inputs) {
  Tensor x = nn::input_named(inputs, "inputs");
  if (x.dim() != 3 || x.size(1) != input_mean.size(0))
    fail<ShapeError>("SeriesNet: the input must be [batch, {}, steps]; got {}.", input_mean.size(0),
                     x.shape());
  const Tensor lengths =
      inputs.contains("lengths") ? inputs.at("lengths").to(x.device()) : Tensor();
  const Tensor is_real =
      lengths.defined() ? arange(x.size(2), x.device()) < lengths.view({-1, 1, 1}) : Tensor();
  // Zeros past a series' end are what a convolution would have padded it with.
  const auto cleared = [&](const Tensor& v) {
    return lengths.defined() ? where(is_real, v, 0) : v;
  };
  x = cleared((x - input_mean) / input_scale);
  for (const nn::Module& layer : layers) {
    x = body_ == SeriesBody::gru
            ? layer({{"inputs", x.permute({2, 0, 1})}, {"lengths", lengths}}).permute({1, 2, 0})
            : cleared(layer(x));
  }
  const Tensor pooled =
      lengths.defined() ? sum(x, 2) / clamp_min(lengths, 1).unsqueeze(1) : mean(x, 2);
  return classifier(dropout(pooled, dropout_, is_training()));
}

void SeriesNet::members(nn::Members& list) {
  list.buffer("input_mean", input_mean);
  list.buffer("input_scale", input_scale);
  for (std::size_t i = 0; i < layers.size(); ++i) list.child(formatted("layers.{}", i), layers[i]);
  list.child("classifier", classifier);
}

}  // namespace stretto::models
