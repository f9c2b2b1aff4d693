// What every kernel is told about where and how to run.
#pragma once

#include "kernels/array.h"
#include "stretto/base/device.h"
#include "stretto/base/error.h"

namespace stretto::kernels {

// Lends kernels their scratch memory, so that it is cached, counted and capped with the rest.
class Workspace {
 public:
  virtual ~Workspace() = default;
  virtual void* borrow(int64_t bytes) = 0;  // on the device; aligned to 64 bytes, or on a GPU 256
  virtual void give_back(void* memory) noexcept = 0;
};

struct Context {
  Device device;
  void* stream = nullptr;  // null on a CPU
  int threads = 1;
  Backend backend = Backend::native;
  Isa isa = Isa::none;
  Workspace* workspace = nullptr;
  bool tf32 = false;          // whether a GPU may round the operands of f32 products to 10 bits
  bool deterministic = true;  // whether a vendor's library must give the same bits each time

  bool is_gpu() const { return device.kind == Device::Kind::cuda; }
  // So that a kernel with no CUDA form fails, and doesn't read a GPU's memory from the host.
  void require_host() const {
    if (is_gpu()) throw DeviceError("this op has no CUDA kernel. Move its inputs to the CPU.");
  }

  // Whether SIMD kernels, rather than the reference loops, handle values of this type.
  bool uses_simd(DType dtype) const {
    require_host();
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
