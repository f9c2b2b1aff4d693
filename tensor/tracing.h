// Lets an exporter see which ops a forward pass runs. nn/onnx/ is the one that does.
#pragma once

#include <functional>
#include <vector>

#include "stretto/tensor/scope.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail {

class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  // An input may be undefined. `numbers` are the op's other arguments.
  virtual void add(const char* op, const std::vector<Tensor>& inputs,
                   const std::vector<Scalar>& numbers, const Tensor& output) = 0;
  // Says what made a tensor, for the error if that op is not traced.
  virtual void note_origin(const char* op, const Tensor& output) = 0;
};

inline bool is_tracing() { return scope().tracer != nullptr; }

inline void note_origin(const char* op, const Tensor& output) {
  if (Tracer* tracer = scope().tracer) tracer->note_origin(op, output);
}

// Runs an op as one step of the trace, whatever it calls inside.
[[gnu::cold]] Tensor traced(const std::function<Tensor()>& run, const char* op,
                            const std::vector<Tensor>& inputs,
                            const std::vector<Scalar>& numbers = {});

}  // namespace stretto::detail

// The first line of an op that can be exported. `call` calls the op again, and the rest are the
// other arguments of `traced`.
#define STRETTO_TRACE(call, ...)       \
  if (::stretto::detail::is_tracing()) \
  return ::stretto::detail::traced([&] { return call; }, __VA_ARGS__)
