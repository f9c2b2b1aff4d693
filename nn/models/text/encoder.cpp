#include "stretto/nn/encoder.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"

namespace stretto::models {
namespace {

const Encoder& encoder_in(const NamedModule& child) {
  if (child.module.as<Encoder>() == nullptr)
    fail<ValueError>("the child '{}' must be an Encoder; got {}.", child.name,
                     child.module.layer().describe());
  return *child.module.as<Encoder>();
}

// Sequential fuses each activation into the linear layer before it.
Tensor run_in_order(const std::vector<NamedModule>& layers, const Tensor& x) {
  nn::Sequential sequence;
  for (const NamedModule& layer : layers) sequence.layers.push_back(layer.module);
  return sequence.forward(x);
}

}  // namespace

Tensor Encoder::encode(const NamedTensors& inputs, const Tensor& wanted) const {
  const PackedTokens tokens(inputs);
  const Override packed(scope().packing, tokens.packing);
  Tensor x = word_embeddings(tokens.ids);
  if (token_type_embeddings.defined()) {
    const auto given = inputs.find("token_type_ids");
    x = x + token_type_embeddings(given != inputs.end() ? pack(given->second, tokens.packing)
                                                        : zeros_like(tokens.ids));
  }
  if (position_embeddings.defined()) x = x + tokens.embed_positions(position_embeddings);
  if (norm.defined()) x = norm(x);
  if (dropout.defined()) x = dropout(x);
  const TokenSubset subset = tokens.subset(wanted);
  for (const nn::Module& layer : layers) {
    const auto* last = &layer == &layers.back() ? layer.as<nn::TransformerBlock>() : nullptr;
    if (last != nullptr) return last->forward_at(x, subset);
    x = run_block(layer, x);
  }
  return x[subset.rows];
}

Tensor Encoder::forward_inputs(const NamedTensors& inputs) {
  const PackedTokens tokens(inputs);
  return unpack(encode(inputs, tokens.is_real), tokens.packing, tokens.is_real.size(1));
}

void Encoder::members(nn::Members& list) {
  list.child(names_.word_embeddings, word_embeddings);
  list.child(names_.position_embeddings, position_embeddings);
  list.child(names_.token_type_embeddings, token_type_embeddings);
  list.child(names_.norm, norm);
  list.child(names_.dropout, dropout);
  for (std::size_t i = 0; i < layers.size(); ++i)
    list.child(formatted("{}.{}", names_.layers, i), layers[i]);
}

Tensor first_positions(const NamedTensors& inputs) {
  const Tensor& ids = nn::input_named(inputs, "inputs");
  return (arange(ids.size(-1)) == 0).expand(ids.shape());
}

Tensor TextClassifier::forward_inputs(const NamedTensors& inputs) {
  return run_in_order(head, encoder_in(encoder).encode(inputs, first_positions(inputs)));
}

void TextClassifier::members(nn::Members& list) {
  list.child(encoder.name, encoder.module);
  for (NamedModule& layer : head) list.child(layer.name, layer.module);
}

MaskedLM::MaskedLM(NamedModule body, std::vector<NamedModule> layers, std::string bias_name)
    : encoder(std::move(body)),
      transform(std::move(layers)),
      bias(zeros({weight_of(encoder_in(encoder).word_embeddings).size(0)})),
      bias_name_(std::move(bias_name)) {}

Tensor MaskedLM::targets(const NamedTensors& inputs) const {
  nn::input_named(inputs, "labels");  // the ids themselves would be no task at all
  return real_labels(inputs);
}

Tensor MaskedLM::features(const NamedTensors& inputs, const Tensor& wanted) {
  return run_in_order(transform, encoder_in(encoder).encode(inputs, wanted));
}

LanguageModel::Head MaskedLM::head() const {
  return {weight_of(encoder_in(encoder).word_embeddings), bias};
}

void MaskedLM::members(nn::Members& list) {
  list.child(encoder.name, encoder.module);
  for (NamedModule& layer : transform) list.child(layer.name, layer.module);
  list.parameter(bias_name_, bias);
}

void MaskedLM::reset_parameters() { nn::init::zeros_(bias); }

}  // namespace stretto::models
