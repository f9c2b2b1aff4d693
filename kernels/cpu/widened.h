// Converts 16-bit arrays to f32 around a kernel, so that the kernel is compiled only for f32. It
// suits compute-bound kernels, for which an extra pass over memory costs little.
#pragma once

#include "kernels/elementwise.h"

namespace stretto::kernels {

// An optional array as f32: itself, or a copy in scratch memory.
class Widened {
 public:
  Widened(const Context& context, Source values, int64_t count, bool keep_values = true)
      : context_(context),
        original_{const_cast<void*>(values.data), values.dtype},
        count_(values && values.dtype != DType::f32 ? count : 0),
        copy_(context, count_) {
    if (count_ > 0 && keep_values) cast(context, values, array(), count_);
  }

  Target array() const { return {count_ > 0 ? copy_.data() : original_.data, DType::f32}; }
  // For results: rounds the copy into the original.
  void write_back() const { cast(context_, array(), original_, count_); }

 private:
  const Context& context_;
  Target original_;
  int64_t count_;
  Scratch<float> copy_;
};

}  // namespace stretto::kernels
