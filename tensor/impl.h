// What a Tensor handle points to.
#pragma once

#include <atomic>
#include <optional>

#include "stretto/tensor/allocator.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail {

struct TapeNode;  // the autograd layer's
struct NarrowCopy;

struct Storage {
  std::optional<Allocator> owner;  // none for borrowed memory
  std::shared_ptr<void> lender;    // kept alive for as long as its memory is borrowed
  void* data = nullptr;
  Device device;
  std::atomic<std::uint64_t> version = 0;   // counts writes in place, so the tape can notice them
  std::atomic<bool> is_lent = false;        // to another library, whose writes are not counted
  std::shared_ptr<NarrowCopy> narrow_copy;  // see autograd/narrowed.h

  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (owner && data != nullptr) owner->deallocate(data, device);
  }
};

// Which elements of a storage a tensor shows.
struct Layout {
  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  DType dtype;
  Layout layout;
  std::shared_ptr<TapeNode> node;
};

}  // namespace stretto::detail
