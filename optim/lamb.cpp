#include <algorithm>

#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

using stretto::detail::memory;

double clipping_scale(const std::vector<Update>& updates, double max_norm) {
  if (max_norm == 0) return 1;
  std::vector<ParameterState*> states;
  for (const Update& update : updates) states.push_back(&update.state);
  return 1 / std::max(1.0, detail::joint_gradient_norm(states).item() / max_norm);
}

// The trust ratio needs a whole tensor's update first, so each tensor takes two passes. They share
// one buffer for the update, taken before anything changes.
void lamb_step(const LambOptions& o, const std::vector<Update>& updates) {
  const kernels::LambDirection direction{
      o.betas[0],        o.betas[1],       o.eps,        clipping_scale(updates, o.max_grad_norm),
      o.bias_correction, o.grad_averaging, o.adam_w_mode};
  std::vector<kernels::ParameterRange> ranges;
  int64_t largest = 0;
  for (const Update& update : updates) {
    ranges.push_back(detail::range_of(update, detail::Decay::in_gradient, "exp_avg", "exp_avg_sq"));
    largest = std::max(largest, ranges.back().count * size_of(ranges.back().weights.dtype));
  }
  const Device device = updates[0].state.parameter.device();
  const Tensor scratch = empty({largest}, {DType::u8, device});

  for (std::size_t i = 0; i < updates.size(); ++i) {
    const Parameter& weights = updates[i].state.parameter;
    const Tensor change = stretto::detail::view_of(scratch, {{weights.numel()}, {1}});
    change.impl().dtype = weights.dtype();
    ranges[i].extra = memory(change);
    kernels::optimizer_step(stretto::detail::context("lamb", device), direction, {&ranges[i], 1});

    double trust = 1;
    if (updates[i].weight_decay != 0 || o.use_nvlamb) {
      const double weight_norm = norm(weights).item();
      const double change_norm = norm(change).item();
      if (weight_norm != 0 && change_norm != 0) trust = weight_norm / change_norm;
    }
    const kernels::ParameterRange descent{
        weights.numel(), {1, updates[i].lr * trust}, memory(weights), memory(change)};
    kernels::optimizer_step(stretto::detail::context("lamb", device), kernels::SgdStep{},
                            {&descent, 1});
    stretto::detail::note_write(weights);
  }
}

Rule lamb_rule(const LambOptions& options) {
  detail::checked_betas(options.betas);
  detail::not_negative("eps", options.eps);
  detail::not_negative("max_grad_norm", options.max_grad_norm);
  return {"lamb", [options](const std::vector<Update>& updates) { lamb_step(options, updates); }};
}

}  // namespace

LAMB::LAMB(const std::vector<Parameter>& parameters, const LambOptions& options)
    : Optimizer(parameters, options.lr, options.weight_decay, lamb_rule(options)) {}

}  // namespace stretto::optim
