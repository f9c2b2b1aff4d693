// Tensor operations that bypass the tape, from which the differentiable ops are built.
#pragma once

#include "kernels/elementwise.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/kernel_call.h"
#include "tensor/layout.h"
#include "tensor/tracing.h"

namespace stretto::detail {

inline bool is_gpu(Device device) { return device.kind == Device::Kind::cuda; }
// The tensor itself if it is there already, or else a dense copy in the same order.
// An undefined tensor passes through.
Tensor moved_to(const Tensor& tensor, Device device);
// An operand as an op on `device` takes it. Integers, booleans and single numbers follow the op
// from the host. Any other operand on another device is refused, naming `op`.
Tensor operand_on(const char* op, Device device, const Tensor& operand);
// Refuses an operand that is defined and on another device.
void require_on(const char* op, Device device, const Tensor& operand);

inline const Layout& layout_of(const Tensor& tensor) { return tensor.impl().layout; }
inline void note_write(const Tensor& tensor) {
  ++tensor.impl().storage->version;
  note_origin("a write in place", tensor);
}

Tensor empty_in_order(const Shape& shape, const Shape& order, const TensorOptions& options);
// A tensor over someone else's memory. It keeps `lender`, which may be null, alive.
Tensor borrowed(void* data, const Layout& layout, const TensorOptions& options,
                std::shared_ptr<void> lender);
Tensor view_of(const Tensor& base, const Layout& layout);
Tensor permuted_view(const Tensor& base, const Shape& order);

// out = op(inputs...), computed as `dtype`. The inputs must broadcast to out's shape.
void map_into(const char* name, const Tensor& out, kernels::MapOp op, DType dtype,
              std::initializer_list<Operand> inputs);
// The same into a new tensor, which has the memory order of the first input of its shape.
Tensor map(const char* name, kernels::MapOp op, DType dtype, std::initializer_list<Operand> inputs,
           std::optional<DType> result = {});
// Copies, converts and broadcasts, from one device to another if need be.
void copy_into(const Tensor& out, const Operand& source);

// The tensor itself if it is dense in that order and of that type, or else a copy that is.
// An undefined tensor passes through.
Tensor conformed(const Tensor& tensor, const Shape& order, DType dtype);
Tensor conformed(const Tensor& tensor, DType dtype, MemoryFormat format = MemoryFormat::contiguous);

}  // namespace stretto::detail
