// Which of a model's weights may be held in 16 bits or quantised, and the conversions.
#pragma once

#include "stretto/nn/layers.h"
#include "tensor/quantized.h"

namespace stretto::nn::detail {

// A layer that adds something to a Linear, whose parameters keep their names.
struct AdaptedLinear : Layer {
  Linear base;

  explicit AdaptedLinear(Linear layer) : base(std::move(layer)) {}
};

// The Linear or Embedding that a module is or adapts, or null.
WeightedLayer* matrix_layer(const Module& module);

// The format for the weight of each such layer, by the weight's identity. Embeddings and a language
// model's head get int8 under int4. Widths that aren't whole blocks get `none`, with a notice.
std::map<const void*, Quantization> weight_formats(const Module& module, Quantization wanted);

// Quantises a few rows at a time. If the values are in a mapped file, which nothing may have
// written to, their pages are dropped on the way.
Tensor quantized(const std::string& name, const Tensor& values, Quantization format,
                 bool is_mapped = false);

// Makes a weight f32, if it is quantised, or 16-bit and frozen.
inline void widen(const Parameter& weight) {
  if (stretto::detail::is_compact(weight)) weight.set_data(stretto::detail::widened(weight));
}

}  // namespace stretto::nn::detail
