#include "stretto/tensor/tensor.h"

#include "base/format.h"
#include "tensor/raw.h"

namespace stretto {

detail::TensorImpl& Tensor::impl() const {
  if (!impl_)
    fail<ValueError>(
        "this tensor is undefined: it was never assigned, or is a gradient that no backward pass "
        "has reached. Check defined() first.");
  return *impl_;
}

const Shape& Tensor::shape() const& { return impl().layout.shape; }
const Shape& Tensor::strides() const& { return impl().layout.strides; }
int64_t Tensor::size(int64_t dim) const {
  return shape()[detail::wrap_dim("size", dim, this->dim())];
}
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

bool Tensor::is_contiguous(MemoryFormat format) const {
  return detail::same_strides(shape(), strides(),
                              detail::dense_strides(shape(), detail::order_of(format, dim())));
}

bool Tensor::is_sole_owner() const {
  return impl_.use_count() == 1 && impl_->storage.use_count() == 1 && impl_->storage->owner;
}

void* Tensor::checked_data(DType expected) const {
  if (detail::is_gpu(device()))
    fail<ValueError>(
        "data: the tensor is on {}, whose memory the host can't read. Use to(Device::cpu()) first.",
        device());
  if (dtype() != expected)
    fail<DTypeError>("data: the tensor holds {}, not {}. Convert it with to() first.", dtype(),
                     expected);
  if (!is_contiguous())
    fail<ShapeError>(
        "data: shape {} with strides {} is not in row-major order. Call contiguous() first, or use "
        "to_vector.",
        shape(), strides());
  return array_of(*this).data;
}

Scalar Tensor::scalar() const {
  if (numel() != 1)
    fail<ShapeError>(
        "item: needs a tensor of one element; got shape {}. Reduce it, or use to_vector.", shape());
  const Tensor on_host = detail::moved_to(*this, Device::cpu());
  const kernels::Source value = array_of(on_host);
  return dtype() == DType::i64 ? Scalar(*value.as<int64_t>()) : Scalar(value[0]);
}

void Tensor::export_values(void* to, DType dtype) const {
  if (numel() > 0) detail::copy_into(from_blob(to, shape(), dtype), *this);
}

}  // namespace stretto
