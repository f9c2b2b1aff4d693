// Converts an array around a kernel that doesn't take its type, at the cost of a pass over memory.
#pragma once

#include "kernels/elementwise.h"

namespace stretto::kernels {

// An optional array as `dtype`: itself, or a copy in scratch memory.
class Converted {
 public:
  Converted(const Context& context, DType dtype, Source values, int64_t count,
            bool keep_values = true)
      : context_(context),
        original_{const_cast<void*>(values.data), values.dtype},
        dtype_(dtype),
        count_(values && values.dtype != dtype ? count : 0),
        copy_(context, count_ * size_of(dtype)) {
    if (count_ > 0 && keep_values) cast(context, values, array(), count_);
  }

  Target array() const { return {count_ > 0 ? copy_.data() : original_.data, dtype_}; }
  // For results: rounds the copy into the original.
  void write_back() const {
    if (count_ > 0) cast(context_, array(), original_, count_);
  }

 private:
  const Context& context_;
  Target original_;
  DType dtype_;
  int64_t count_;
  Scratch<std::byte> copy_;
};

}  // namespace stretto::kernels
