// The bridge from tensors to kernels. Nothing here is recorded on the tape.
#pragma once

#include "kernels/elementwise.h"
#include "stretto/tensor/factories.h"
#include "tensor/layout.h"
#include "tensor/profile.h"

namespace stretto::detail {

inline bool is_gpu(Device device) { return device.kind == Device::Kind::cuda; }
// The tensor itself if it is there already, or else a dense copy in the same order.
// An undefined tensor passes through.
Tensor moved_to(const Tensor& tensor, Device device);
// An operand as an op on `device` takes it. Integers, booleans and single numbers follow the op
// from the host. Anything else that lies elsewhere is refused, naming `op`.
Tensor operand_on(const char* op, Device device, const Tensor& operand);
// Refuses an operand, if it is defined, that lies elsewhere.
void require_on(const char* op, Device device, const Tensor& operand);

// This thread's scope, as a kernel sees it. It lives for one call, which a profiler times as `op`.
class KernelCall final : public kernels::Context, private kernels::Workspace {
 public:
  KernelCall(const char* op, Device place);

 private:
  void* borrow(int64_t bytes) override { return allocator_.allocate(bytes, device); }
  void give_back(void* memory) noexcept override { allocator_.deallocate(memory, device); }

  Allocator& allocator_ = scope().allocator;  // the caller's, whichever thread borrows
  OpSpan span_;
};

inline KernelCall context(const char* op, Device device) { return {op, device}; }

// Where a tensor's first element lies; null for an undefined one.
kernels::Target memory(const Tensor& tensor);
inline const Layout& layout_of(const Tensor& tensor) { return tensor.impl().layout; }
inline void note_write(const Tensor& tensor) { ++tensor.impl().storage->version; }

Tensor empty_in_order(const Shape& shape, const Shape& order, const TensorOptions& options);
// A tensor over someone else's memory. `lender` may be null.
Tensor borrowed(void* data, const Layout& layout, const TensorOptions& options,
                std::shared_ptr<void> lender);
Tensor view_of(const Tensor& base, const Layout& layout);
Tensor permuted_view(const Tensor& base, const Shape& order);

// out = op(inputs...), computed as `dtype`. The inputs must broadcast to out's shape.
void map_into(const char* name, const Tensor& out, kernels::MapOp op, DType dtype,
              std::initializer_list<Operand> inputs);
// The same into a new tensor, which lies in memory like the first input of its shape.
Tensor map(const char* name, kernels::MapOp op, DType dtype, std::initializer_list<Operand> inputs,
           std::optional<DType> result = {});
// This one crosses between devices too.
void copy_into(const Tensor& out, const Operand& source);

// The tensor itself if it is dense in that order and of that type, or else a copy that is.
// An undefined tensor passes through.
Tensor conformed(const Tensor& tensor, const Shape& order, DType dtype);
Tensor conformed(const Tensor& tensor, DType dtype, MemoryFormat format = MemoryFormat::contiguous);

}  // namespace stretto::detail
