// Applies a model of sound or of series to a stream that has no end.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::nn {

/// Calls a module on the last `window` steps, every `hop` steps. It keeps only one window, and its
/// results don't depend on how the stream is cut into chunks.
class SlidingWindow {
 public:
  /// Gets the module's outputs for one window, and how many steps the stream had had at its end.
  using Sink = std::function<void(const Tensor& outputs, int64_t end)>;

  /// The module takes [batch, channels, steps], and should be in evaluation mode.
  SlidingWindow(Module module, int64_t window, int64_t hop);
  /// Takes the next steps, [channels, any number], and hands over each window that they complete.
  void push(const Tensor& chunk, const Sink& sink);

 private:
  Module module_;
  int64_t window_;
  int64_t hop_;
  int64_t next_end_;
  int64_t steps_ = 0;
  Tensor latest_;
};

}  // namespace stretto::nn
