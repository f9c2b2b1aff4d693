// Gives kernels that need contiguous input a row-major form of a strided array.
#pragma once

#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda {

// Strided values in row-major order: in place if they already are, or else a copy.
class Dense {
 public:
  Dense(const Context& context, Source values, const Shape& shape, const Shape& strides)
      : values_(values),
        copy_(context, is_row_major(shape, strides) ? 0 : shape.numel() * size_of(values.dtype)) {
    if (copy_.data() == nullptr) return;
    const MapInput input{values, strides};
    cuda::map(context, MapOp::copy, values.dtype, shape, {&input, 1}, {copy_.data(), values.dtype},
              row_major(shape));
    values_.data = copy_.data();
  }

  Source values() const { return values_; }

 private:
  static Shape row_major(const Shape& shape) {
    Shape strides = Shape::filled(shape.size(), 1);
    for (int64_t dim = shape.size() - 1; dim > 0; --dim)
      strides[dim - 1] = strides[dim] * shape[dim];
    return strides;
  }

  static bool is_row_major(const Shape& shape, const Shape& strides) {
    const Shape wanted = row_major(shape);
    for (int64_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] > 1 && strides[dim] != wanted[dim]) return false;
    }
    return true;
  }

  Source values_;
  Scratch<std::byte> copy_;
};

}  // namespace stretto::kernels::cuda
