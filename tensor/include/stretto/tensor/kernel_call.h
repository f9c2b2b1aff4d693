// The bridge from tensors to kernels: a kernel's context, and its arrays.
#pragma once

#include "stretto/kernels/context.h"
#include "stretto/tensor/scope.h"
#include "stretto/tensor/tensor.h"

namespace stretto {
namespace detail {

// What a profiler installs in the scope. With none installed, an op costs one test of a pointer.
class OpObserver {
 public:
  virtual ~OpObserver() = default;
  virtual void op_started() = 0;
  virtual void op_finished(const char* name, bool is_backward) noexcept = 0;
};

// Reports its own lifetime as one op. Whatever that op calls counts as part of it.
class OpSpan {
 public:
  explicit OpSpan(const char* name, bool is_backward = false)
      : name_(name),
        is_backward_(is_backward),
        observer_(std::exchange(scope().op_observer, nullptr)) {
    if (observer_ != nullptr) observer_->op_started();
  }
  OpSpan(const OpSpan&) = delete;
  OpSpan& operator=(const OpSpan&) = delete;
  ~OpSpan() {
    if (observer_ == nullptr) return;
    observer_->op_finished(name_, is_backward_);
    scope().op_observer = observer_;
  }

 private:
  const char* name_;
  bool is_backward_;
  OpObserver* observer_;
};

}  // namespace detail

/// The `Context` for one call of a kernel. It takes the threads, back end, instruction set and
/// allocator from this thread's scope, and the profiler times its lifetime under the op's name.
class KernelCall final : public kernels::Context, private kernels::Workspace {
 public:
  /// `op` must outlive the call, as a string literal does. `place` is the device of the operands.
  KernelCall(const char* op, Device place);

 private:
  void* allocate(int64_t bytes) override { return allocator_.allocate(bytes, device); }
  void deallocate(void* memory) noexcept override { allocator_.deallocate(memory, device); }
  void log(const std::string& line) override { notify(line); }

  Allocator& allocator_ = scope().allocator;  // the caller's, even when a worker thread allocates
  detail::OpSpan span_;
};

/// The address and type of a tensor's first element, on any device; null for an undefined tensor.
/// The other elements follow the tensor's strides, so most ops call `contiguous()` first. The tape
/// doesn't notice writes through it: write only to tensors that the op has made.
kernels::Target array_of(const Tensor& tensor);

}  // namespace stretto
