#include "tensor/tracing.h"

namespace stretto::detail {

Tensor traced(const std::function<Tensor()>& run, const char* op, const std::vector<Tensor>& inputs,
              const std::vector<Scalar>& numbers) {
  Tracer* const tracer = scope().tracer;
  const Override inside(scope().tracer, nullptr);
  Tensor output = run();
  tracer->add(op, inputs, numbers, output);
  return output;
}

}  // namespace stretto::detail
