#include "nn/onnx/trace.h"

namespace stretto::detail {

Trace::Trace(const nn::Module& module, const NamedTensors& inputs) {
  for (const auto& [name, values] : inputs) append({.op = "input", .label = name}, values);
  for (const auto& [name, values] : module.state_dict())
    append({.op = "constant", .label = name, .values = values, .is_weight = true}, values);
  Tensor output;
  {
    const Override tracing(scope().tracer, this);
    output = module(inputs);
  }
  result = step_of(output);
}

Trace::Key Trace::key_of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  std::vector<int64_t> layout(impl.layout.shape.begin(), impl.layout.shape.end());
  layout.insert(layout.end(), impl.layout.strides.begin(), impl.layout.strides.end());
  return {impl.storage.get(), impl.storage->version, impl.layout.offset, layout};
}

int64_t Trace::append(TracedStep step, const Tensor& output) {
  step.shape = output.shape();
  step.dtype = output.dtype();
  steps.push_back(std::move(step));
  return (known_[key_of(output)] = {output.impl().storage, std::ssize(steps) - 1}).step;
}

// What no traced op made is taken for a constant. Comparing traces shows whether it is one.
int64_t Trace::step_of(const Tensor& tensor) {
  if (!tensor.defined()) return TracedStep::kNone;
  const auto known = known_.find(key_of(tensor));
  if (known != known_.end() && !known->second.storage.expired()) return known->second.step;
  const auto origin = origins_.find(tensor.impl().storage.get());
  const bool has_origin = origin != origins_.end() && !origin->second.storage.expired();
  return append({.op = "constant",
                 .site = has_origin ? origin->second.site : scope().random.site,
                 .label = has_origin ? origin->second.op : "",
                 .values = tensor.detach().clone()},
                tensor);
}

void Trace::add(const char* op, const std::vector<Tensor>& inputs,
                const std::vector<Scalar>& numbers, const Tensor& output) {
  TracedStep step{.op = op, .numbers = numbers, .site = scope().random.site};
  for (const Tensor& input : inputs) step.inputs.push_back(step_of(input));
  // Whether a tensor is copied depends on its strides, which may differ from one size to another.
  if (step.op == "copy" && output.dtype() == inputs[0].dtype())
    known_[key_of(output)] = {output.impl().storage, step.inputs[0]};
  else append(std::move(step), output);
}

void Trace::note_origin(const char* op, const Tensor& output) {
  origins_[output.impl().storage.get()] = {output.impl().storage, op, scope().random.site};
}

}  // namespace stretto::detail
