// Where and how a kernel runs, and where it gets scratch memory.
#pragma once

#include "stretto/base/device.h"
#include "stretto/base/error.h"
#include "stretto/kernels/array.h"

namespace stretto::kernels {

/// The source of a kernel's scratch memory, which is cached, counted and capped with the tensors'.
/// Kernels use it through `Scratch`.
class Workspace {
 public:
  virtual ~Workspace() = default;
  /// Memory on the context's device, aligned to 64 bytes, or on a GPU to 256.
  virtual void* allocate(int64_t bytes) = 0;
  /// Returns memory that `allocate` gave.
  virtual void deallocate(void* memory) noexcept = 0;
  /// Hands a line to the caller's log, if it has one.
  virtual void log(const std::string& /*line*/) {}
};

/// The numbers that a CPU multiplies in GEMMs, convolutions and attention, whatever types store
/// them.
enum class Arithmetic : std::uint8_t {
  f32,
  int12,  ///< Integers of at least 12 bits, with a scale for each 256 terms of a sum.
  bf16,
};

/// The first argument of every kernel. An op gets one by making a `KernelCall`.
struct Context {
  Device device;
  void* stream = nullptr;  ///< The cudaStream_t to launch on; null on a CPU.
  int threads = 1;         ///< The most threads that the kernel may use.
  Backend backend = Backend::native;
  Isa isa = Isa::none;  ///< The instruction set that `STRETTO_SIMD` picks.
  Workspace* workspace = nullptr;
  bool tf32 = false;          ///< Whether a GPU may round the operands of an f32 GEMM to TF32.
  bool deterministic = true;  ///< Whether a vendor's library must give the same bits each time.
  Arithmetic arithmetic = Arithmetic::f32;
  bool dot_instructions = false;  ///< Whether to use VNNI for int12, or AVX-512 BF16 for bf16.

  /// Whether the kernel's arrays are in a GPU's memory.
  bool is_gpu() const { return device.kind == Device::Kind::cuda; }
  /// Throws on a GPU, so that a kernel with no CUDA form never reads device memory from the host.
  void require_host() const {
    if (is_gpu()) throw DeviceError("this op has no CUDA kernel. Move its inputs to the CPU.");
  }
  /// Whether values of this type take the SIMD kernel and not the reference loop. Throws on a GPU.
  bool uses_simd(DType dtype) const {
    require_host();
    return backend != Backend::reference && isa != Isa::none && compute_type(dtype) == DType::f32;
  }
};

}  // namespace stretto::kernels

namespace stretto::detail {
void* allocate_scratch(kernels::Workspace* workspace, int64_t count, int64_t element_size);
}  // namespace stretto::detail

namespace stretto::kernels {

/// `count` uninitialised values from the context's workspace, which must outlive them. Throws
/// OutOfMemoryError if they would pass the allocator's limit.
template <class T>
class Scratch {
 public:
  Scratch(const Context& context, int64_t count)
      : workspace_(context.workspace),
        data_(count > 0 ? static_cast<T*>(detail::allocate_scratch(workspace_, count, sizeof(T)))
                        : nullptr) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) workspace_->deallocate(data_);
  }

  T* data() const { return data_; }                            ///< Null if `count` was 0.
  T& operator[](int64_t index) const { return data_[index]; }  ///< On a CPU only.

 private:
  Workspace* workspace_;
  T* data_;
};

}  // namespace stretto::kernels
