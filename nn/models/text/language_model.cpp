#include "stretto/nn/language_model.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/losses.h"
#include "tensor/tracing.h"

namespace stretto::models {
namespace {

// Padding is found by length alone: a real token may have the id that pads.
Tensor real_positions(const NamedTensors& inputs) {
  const Tensor& ids = nn::input_named(inputs, "inputs");
  if (ids.dim() != 2 || is_floating(ids.dtype()) || ids.size(1) == 0)
    fail<ShapeError>("a model of text takes integer ids [batch, length]; got {} {}.", ids.dtype(),
                     ids.shape());
  // An exported graph computes its padding too, and masks it in attention.
  if (!inputs.contains("lengths") || stretto::detail::is_tracing())
    return ones(ids.shape(), DType::boolean);
  const Tensor& lengths = inputs.at("lengths");
  if (lengths.shape() != Shape{ids.size(0)} ||
      any((lengths < 1) | (lengths > ids.size(1))).item<bool>()) {
    fail<ShapeError>("for ids {}, 'lengths' must hold {} numbers from 1 to {}; got {}.",
                     ids.shape(), ids.size(0), ids.size(1), lengths);
  }
  return arange(ids.size(1)) < lengths.to(Device::cpu()).unsqueeze(1);
}

Packing packing_of(const Tensor& mask) { return Packing(sum(mask, 1).to_vector<int64_t>()); }

}  // namespace

PackedTokens::PackedTokens(const NamedTensors& inputs) : is_real(real_positions(inputs)) {
  packing = packing_of(is_real);
  ids = pack(inputs.at("inputs"), packing);
  positions = pack(arange(is_real.size(1)).expand(is_real.shape()), packing);
}

TokenSubset PackedTokens::subset(const Tensor& wanted) const {
  return {nonzero(pack(wanted, packing)).flatten(), packing_of(wanted & is_real)};
}

Tensor PackedTokens::embed_positions(const nn::Module& table) const {
  const auto* embedding = table.as<nn::Embedding>();
  const int64_t longest = positions.numel() > 0 ? max(positions).item<int64_t>() + 1 : 0;
  if (embedding != nullptr && longest > embedding->weight.size(0)) {
    fail<ShapeError>(
        "a text has {0} tokens, but the model has {1} positions. Set max_length to {1} or less.",
        longest, embedding->weight.size(0));
  }
  return table(positions);
}

Tensor LanguageModel::forward_inputs(const NamedTensors& inputs) {
  const Tensor is_real = real_positions(inputs);
  const Packing packing = packing_of(is_real);
  return unpack(logits(features(inputs, is_real).narrow(0, 0, packing.tokens())), packing,
                is_real.size(1));
}

Tensor LanguageModel::logits(const Tensor& features) const {
  const auto [weight, bias] = head();
  return linear(features, weight, bias);
}

Tensor LanguageModel::loss(const Tensor& features, const NamedTensors& inputs,
                           double label_smoothing) const {
  const auto [weight, bias] = head();
  const Tensor all = targets(inputs);
  const Tensor labels = all[all != kIgnoreIndex];
  return linear_cross_entropy(features.narrow(0, 0, labels.numel()), weight, bias, labels,
                              label_smoothing);
}

Tensor LanguageModel::weight_of(const nn::Module& table) {
  const auto* layer = table.as<nn::WeightedLayer>();
  if (layer == nullptr)
    fail<ValueError>(
        "a language model's head shares its token embedding's weight, and {} has none.",
        table.layer().describe());
  return layer->weight;
}

Tensor LanguageModel::real_labels(const NamedTensors& inputs) {
  const Tensor is_real = real_positions(inputs);
  const Tensor& labels = inputs.at(inputs.contains("labels") ? "labels" : "inputs");
  if (labels.shape() != is_real.shape() || is_floating(labels.dtype())) {
    fail<ShapeError>("a language model's labels must be integers of the ids' shape {}; got {} {}.",
                     is_real.shape(), labels.dtype(), labels.shape());
  }
  return where(is_real, labels.to(DType::i64), kIgnoreIndex);
}

}  // namespace stretto::models
