#include "autograd/narrowed.h"

#include <mutex>

#include "tensor/raw.h"

namespace stretto::detail {

// It has the strides of the part of the storage that it was made from.
struct NarrowCopy {
  Tensor values;
  int64_t offset;
  std::uint64_t version;
};

namespace {

// Threads may share a frozen model.
std::unique_lock<std::mutex> lock_narrow_copies() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

bool can_keep_copy(const Tensor& x) {
  const Storage& storage = *x.impl().storage;
  return storage.owner && !storage.is_lent && is_dense(layout_of(x));
}

Tensor kept_copy(const Tensor& x, DType dtype) {
  Storage& storage = *x.impl().storage;
  std::shared_ptr<NarrowCopy> copy;  // a stale one is freed outside the lock
  const auto lock = lock_narrow_copies();
  copy = storage.narrow_copy;
  if (copy && copy->version != storage.version) storage.narrow_copy = nullptr;
  if (!storage.narrow_copy || copy->values.dtype() != dtype || copy->values.numel() != x.numel() ||
      copy->offset != layout_of(x).offset)
    return {};
  return view_of(copy->values, {x.shape(), x.strides()});
}

}  // namespace

Tensor narrowed(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x.detach();
  if (Tensor kept = can_keep_copy(x) ? kept_copy(x, dtype) : Tensor(); kept.defined()) return kept;
  Tensor copy = conformed(x, memory_order(layout_of(x)), dtype);
  remember_narrowed(x, copy);
  return copy;
}

void remember_narrowed(const Tensor& x, const Tensor& copy) {
  if (!can_keep_copy(x)) return;
  Storage& storage = *x.impl().storage;
  auto kept = std::make_shared<NarrowCopy>(NarrowCopy{copy, layout_of(x).offset, storage.version});
  const auto lock = lock_narrow_copies();
  storage.narrow_copy.swap(kept);
}

}  // namespace stretto::detail
