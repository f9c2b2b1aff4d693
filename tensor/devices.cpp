// Moving tensors between devices.
#include "base/format.h"
#include "kernels/cuda/cuda.h"
#include "tensor/raw.h"

namespace stretto::detail {

Tensor moved_to(const Tensor& tensor, Device device) {
  if (!tensor.defined() || tensor.device() == device) return tensor;
  if (is_gpu(tensor.device()) && is_gpu(device))
    return moved_to(moved_to(tensor, Device::cpu()), device);
  const Shape order = memory_order(layout_of(tensor));
  const Tensor from = conformed(tensor, order, tensor.dtype());
  Tensor to = empty_in_order(tensor.shape(), order, {tensor.dtype(), device});
  const int64_t bytes = tensor.numel() * size_of(tensor.dtype());
  if (is_gpu(device))
    kernels::cuda::upload(device.index, array_of(to).data, array_of(from).data, bytes);
  else kernels::cuda::download(from.device().index, array_of(to).data, array_of(from).data, bytes);
  return to;
}

void require_on(const char* op, Device device, const Tensor& operand) {
  if (operand.defined() && operand.device() != device)
    fail<ValueError>(
        "{}: one tensor is on {} and another on {}. Move them to one device with to().", op, device,
        operand.device());
}

Tensor operand_on(const char* op, Device device, const Tensor& operand) {
  if (!operand.defined()) return operand;
  if (is_gpu(operand.device()) || (is_floating(operand.dtype()) && operand.dim() > 0))
    require_on(op, device, operand);
  return moved_to(operand, device);
}

}  // namespace stretto::detail
