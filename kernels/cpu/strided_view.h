// Reads and writes a strided tensor of any type as contiguous blocks of one compute type.
//
// So each element-wise op and reduction is compiled once, for a plain array, and not once for
// each mix of types and layouts. Contiguous data of the compute type is used in place.
#pragma once

#include "kernels/cpu/caches.h"
#include "stretto/base/shape.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

// Four blocks of doubles fit in L1.
constexpr int64_t kBlockSize = 512;

// Value is float, double or int64_t.
template <class Value>
class StridedView {
 public:
  StridedView() = default;
  // Positions count through `shape` in row-major order.
  StridedView(const Context& context, Source values, const Shape& shape, const Shape& strides);

  // The address of the value at `position`, if the tensor is a contiguous array of Value, or null.
  Value* in_place(int64_t position) const {
    return is_plain_ ? values_.as<Value>() + position : nullptr;
  }
  // Returns `count` values, in `buffer` only if they had to be gathered or converted.
  const Value* read(int64_t position, int64_t count, Value* buffer) const;
  void write(int64_t position, int64_t count, const Value* block) const;

  using Load = void (*)(const void* from, int64_t stride, int64_t count, Value* to);
  using Store = void (*)(const Value* from, int64_t count, void* to, int64_t stride);
  // Prefetches what `read` will need, if the whole tensor is one run.
  void prefetch(int64_t position, int64_t count) const {
    if (sizes_.size() != 1 || strides_[0] != 1 || position + count > sizes_[0]) return;
    const auto* first = (values_ + position).template as<char>();
    for (int64_t i = 0; i < count * size_of(values_.dtype); i += kCacheLineBytes)
      __builtin_prefetch(first + i, 0, 2);
  }

 private:
  template <class Visit>
  void for_each_run(int64_t position, int64_t count, Visit visit) const;

  Target values_;
  Shape sizes_;  // innermost first, with dimensions that are adjacent in memory merged
  Shape strides_;
  Load load_ = nullptr;
  Store store_ = nullptr;
  bool is_plain_ = false;
};

}  // namespace stretto::kernels
