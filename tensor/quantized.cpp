#include "tensor/quantized.h"

#include "kernels/quantized.h"
#include "tensor/raw.h"

namespace stretto::detail {

Quantization quantization_of(const Tensor& weight) {
  if (weight.dtype() != DType::u8 || weight.dim() != 3 || !weight.is_contiguous())
    return Quantization::none;
  for (const Quantization format : {Quantization::int8, Quantization::int4}) {
    if (weight.size(2) == kernels::block_bytes(format)) return format;
  }
  return Quantization::none;
}

bool is_compact(const Tensor& weight) {
  return (size_of(weight.dtype()) == 2 && !weight.requires_grad()) || is_quantized(weight);
}

Shape logical_shape(const Tensor& weight) {
  if (!is_quantized(weight)) return weight.shape();
  return {weight.size(0), weight.size(1) * kernels::kBlockValues};
}

Tensor empty_quantized(const Shape& shape, Quantization format) {
  return empty({shape[0], shape[1] / kernels::kBlockValues, kernels::block_bytes(format)},
               DType::u8);
}

void quantize_into(const Tensor& blocks, const Tensor& values) {
  const Tensor rows = conformed(moved_to(values, Device::cpu()), DType::f32);
  kernels::quantize_rows(KernelCall("quantize", Device::cpu()), quantization_of(blocks),
                         array_of(rows).as<float>(), rows.numel(), array_of(blocks).data);
}

Tensor widened(const Tensor& weight) {
  if (size_of(weight.dtype()) == 2) return conformed(weight, DType::f32);
  if (!is_quantized(weight)) return weight;
  Tensor values = empty(logical_shape(weight), weight.device());
  kernels::dequantize_rows(KernelCall("dequantize", weight.device()), quantization_of(weight),
                           array_of(weight).data, values.numel(), array_of(values).as<float>());
  return values;
}

}  // namespace stretto::detail
