// Frozen weights that are held in fewer bits than the activations which they multiply.
//
// A quantised matrix [rows, columns] is a u8 tensor [rows, columns / 32, bytes in a block], whose
// last size tells its format. So it is cloned, saved and broadcast like any other tensor.
#pragma once

#include "stretto/base/quantization.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// `none` for any tensor that isn't a quantised matrix.
Quantization quantization_of(const Tensor& weight);
inline bool is_quantized(const Tensor& weight) {
  return quantization_of(weight) != Quantization::none;
}
// Whether it is quantised or 16-bit, and frozen. Ops then take it with f32 activations.
bool is_compact(const Tensor& weight);
// The shape of the values that it stands for.
Shape logical_shape(const Tensor& weight);

// Uninitialised blocks for a matrix whose rows are whole blocks.
Tensor empty_quantized(const Shape& shape, Quantization format);
// Quantises a floating matrix into those, or into some of their rows.
void quantize_into(const Tensor& blocks, const Tensor& values);
// A quantised or 16-bit weight's values in f32. Any other passes through.
Tensor widened(const Tensor& weight);

}  // namespace stretto::detail
