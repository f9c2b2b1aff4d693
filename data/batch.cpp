#include "stretto/data/batch.h"

#include "tensor/named.h"

namespace stretto {

const Tensor& Batch::operator[](const std::string& name) const {
  return detail::tensor_named(tensors_, name);
}

int64_t Batch::size() const {
  if (tensors_.empty()) return 0;
  const auto& [first_name, first] = *tensors_.begin();
  for (const auto& [name, values] : tensors_) {
    if (values.dim() == 0)
      fail<ShapeError>(
          "'{}' has no dimensions, but the first dimension of a batch's tensors is the sample.",
          name);
    if (values.size(0) != first.size(0)) {
      fail<ShapeError>("'{}' {} and '{}' {} must have the same first size: the number of samples.",
                       first_name, first.shape(), name, values.shape());
    }
  }
  return first.size(0);
}

Batch Batch::slice(int64_t begin, int64_t end) const {
  Batch part;
  for (const auto& [name, values] : tensors_) part.set(name, values.slice(0, begin, end));
  return part;
}

}  // namespace stretto
