// Lets a profiler time ops. With none installed it costs one test of a pointer.
#pragma once

#include "stretto/tensor/scope.h"

namespace stretto::detail {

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

}  // namespace stretto::detail
