// What every kernel is told about where and how to run.
#pragma once

#include "kernels/array.h"
#include "stretto/kernels/backend.h"

namespace stretto::kernels {

// Lends kernels their scratch memory, so that it is cached, counted and capped with the rest.
class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual void* borrow(int64_t bytes) = 0;  // aligned to 64 bytes
  virtual void give_back(void* memory) noexcept = 0;
};

struct Context {
  Device device;
  void* stream = nullptr;  // null on a CPU
  int threads = 1;
  Backend backend = Backend::native;
  Isa isa = Isa::none;
  Workspace* workspace = nullptr;

  // Whether SIMD kernels, rather than the reference loops, handle values of this type.
  bool uses_simd(DType dtype) const {
    return backend != Backend::reference && isa != Isa::none && compute_type(dtype) == DType::f32;
  }
};

// Uninitialised memory from the workspace, for the length of a kernel.
template <class T>
class Scratch {
 public:
  Scratch(const Context& context, int64_t count)
      : workspace_(context.workspace),
        data_(count > 0 ? static_cast<T*>(workspace_->borrow(count * sizeof(T))) : nullptr) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) workspace_->give_back(data_);
  }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  Workspace* workspace_;
  T* data_;
};

}  // namespace stretto::kernels
