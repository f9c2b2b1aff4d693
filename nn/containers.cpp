#include "stretto/nn/containers.h"

#include <cmath>

#include "base/format.h"
#include "stretto/autograd/tape.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto::nn {
namespace {

using Steps = std::vector<Layer*>;

// Nested Sequentials are opened, so that a run of layers is found however it was grouped.
void append_steps(Layer& layer, Steps& steps) {
  const auto* sequence = dynamic_cast<Sequential*>(&layer);
  if (sequence == nullptr) return steps.push_back(&layer);
  for (const Module& inner : sequence->layers) append_steps(inner.layer(), steps);
}

Steps steps_of(Layer& layer) {
  Steps steps;
  append_steps(layer, steps);
  return steps;
}

Activation fusable_kind(const Layer* layer) {
  const auto* activation = dynamic_cast<const FusableActivation*>(layer);
  return activation != nullptr ? activation->kind : Activation::none;
}

Tensor run_residual(const Residual& block, const Tensor& x, Activation activation);

// The layer and then the activation as one op, or an undefined tensor if there is no such op.
Tensor run_fused(Layer& layer, const Tensor& x, Activation activation) {
  if (const auto* norm = dynamic_cast<BatchNorm*>(&layer))
    return norm->fused_forward(x, {}, activation);
  if (const auto* norm = dynamic_cast<InstanceNorm*>(&layer))
    return instance_norm(x, norm->weight, norm->bias, norm->eps, activation);
  if (const auto* dense = dynamic_cast<Linear*>(&layer))
    return linear(x, dense->weight, dense->bias, activation);
  const auto* block = dynamic_cast<Residual*>(&layer);
  return block != nullptr && !block->activation.defined() ? run_residual(*block, x, activation)
                                                          : Tensor();
}

Tensor run_steps(const Steps& steps, Tensor x) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Activation next = i + 1 < steps.size() ? fusable_kind(steps[i + 1]) : Activation::none;
    const Tensor fused = next == Activation::none ? Tensor() : run_fused(*steps[i], x, next);
    x = fused.defined() ? fused : (*steps[i])(x);
    if (fused.defined()) ++i;
  }
  return x;
}

Tensor run_residual(const Residual& block, const Tensor& x, Activation activation) {
  Steps steps = steps_of(block.body.layer());
  auto* last_norm = steps.empty() ? nullptr : dynamic_cast<BatchNorm*>(steps.back());
  if (last_norm != nullptr) steps.pop_back();
  const Tensor branch = run_steps(steps, x);
  const Tensor shortcut = block.skip.defined() ? block.skip(x) : x;
  if (branch.shape() != shortcut.shape()) {
    fail<ShapeError>(
        "Residual: the body gives {} but the skip path gives {}. Add a skip module that changes "
        "the shape alike.",
        branch.shape(), shortcut.shape());
  }
  if (last_norm == nullptr) return activate(branch + shortcut, activation);
  // Under mixed precision the shortcut can be wider than the branch, and the sum must be too.
  if (branch.dtype() != shortcut.dtype())
    return activate((*last_norm)(branch) + shortcut, activation);
  return last_norm->fused_forward(branch, shortcut, activation);
}

bool recomputes() { return scope().recompute_activations && scope().grad_enabled; }

// Nested checkpoints are switched off, so that nothing is computed more than twice.
template <class Run>
Tensor checkpointed(Run run, const Tensor& x) {
  return checkpoint(
      [run](const Tensor& input) {
        const Override outermost(scope().recompute_activations, false);
        return run(input);
      },
      x);
}

// Segments of sqrt(n) layers balance the saved inputs against one segment's activations.
Tensor run_in_segments(const Sequential& sequence, const Steps& steps, Tensor x) {
  const auto length = static_cast<std::ptrdiff_t>(std::sqrt(steps.size()));
  for (auto first = steps.begin(); first != steps.end();) {
    auto last = first + std::min(length, steps.end() - first);
    if (last != steps.end() && fusable_kind(*last) != Activation::none) ++last;
    x = checkpointed([owners = sequence.layers, part = Steps(first, last)](
                         const Tensor& input) { return run_steps(part, input); },
                     x);
    first = last;
  }
  return x;
}

}  // namespace

Tensor Sequential::forward(const Tensor& x) {
  const Steps steps = steps_of(*this);
  return recomputes() ? run_in_segments(*this, steps, x) : run_steps(steps, x);
}

Tensor run_block(const Module& block, const Tensor& x) {
  return recomputes() ? checkpointed(block, x) : block(x);
}

void Sequential::members(Members& list) {
  for (std::size_t i = 0; i < layers.size(); ++i) list.child(std::to_string(i), layers[i]);
}

Tensor Residual::forward(const Tensor& x) {
  const Activation kind = fusable_kind(activation.as<Layer>());
  const Tensor y = run_residual(*this, x, kind);
  return activation.defined() && kind == Activation::none ? activation(y) : y;
}

void Residual::members(Members& list) {
  list.child("body", body);
  list.child("skip", skip);
  list.child("activation", activation);
}

Tensor add_and_norm(const Tensor& residual, const Tensor& branch, const Module& dropout,
                    const Module& norm) {
  const auto* mask = dropout.as<Dropout>();
  const auto* layer_norm = norm.as<LayerNorm>();
  if (mask == nullptr || layer_norm == nullptr || layer_norm->normalized_shape.size() != 1)
    return norm(residual + dropout(branch));
  const auto site = mask->keyed();
  return residual_layer_norm(
      residual, branch,
      {layer_norm->weight, layer_norm->bias, layer_norm->eps, mask->is_training() ? mask->p : 0});
}

}  // namespace stretto::nn
