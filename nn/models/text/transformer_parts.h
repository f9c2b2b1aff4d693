// What BERT and GPT-2 build alike.
#pragma once

#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto::models::detail {

inline nn::Module activation_layer(Activation kind) {
  if (kind == Activation::none) return nn::Identity();
  if (kind == Activation::relu) return nn::ReLU();
  if (kind == Activation::silu) return nn::SiLU();
  return nn::GELU({.approximate = kind == Activation::gelu_tanh});
}

// activation(dense(x)), fused where the two allow it.
inline Tensor activated(const nn::Module& dense, const nn::Module& activation, const Tensor& x) {
  return nn::Sequential{dense, activation}.forward(x);
}

inline void check_stack(const char* model, int64_t layers, int64_t width, int64_t heads) {
  if (layers < 1) fail<ValueError>("{}: needs at least one layer; got {}.", model, layers);
  if (heads < 1 || width % heads != 0)
    fail<ValueError>("{}: the number of heads must divide the width {}; got {}.", model, width,
                     heads);
}

// Between our layout of GPT-2's projections and transformers'.
inline void transpose_projections(NamedTensors& weights) {
  for (auto& [name, values] : weights) {
    if (name.find(".c_") != std::string::npos) values = values.t();
  }
}

}  // namespace stretto::models::detail
