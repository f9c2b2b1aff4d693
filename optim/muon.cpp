#include <algorithm>

#include "optim/checks.h"
#include "optim/staged.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizers.h"
#include "stretto/tensor/scope.h"

namespace stretto::optim {
namespace {

// A quintic Newton-Schulz iteration, which takes each singular value to about 1.
Tensor orthogonalised(const Tensor& matrix, int64_t steps) {
  const Override exact_types(scope().precision, Precision::fp32);
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.t() : matrix).to(DType::bf16);
  x = x / (norm(x) + 1e-7);
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor gram = matmul(x, x.t());
    x = 3.4445 * x + matmul(-4.775 * gram + matmul(2.0315 * gram, gram), x);
  }
  return is_tall ? x.t() : x;
}

struct MuonChange {
  Tensor step;
  Tensor renormalization;
};

MuonChange muon_change(const MuonOptions& o, const Update& update) {
  const Parameter& weights = update.state.parameter;
  const Tensor momentum =
      lerp(update.state.buffer("momentum_buffer"), weights.grad(), 1 - o.momentum);
  const Tensor direction = o.nesterov ? lerp(weights.grad(), momentum, o.momentum) : momentum;
  const Tensor step =
      orthogonalised(direction.flatten(1), o.ns_steps).reshape(weights.shape()).to(weights.dtype());
  const double aspect =
      static_cast<double>(weights.size(-2)) / static_cast<double>(weights.size(-1));
  return {step.mul_(update.lr * std::sqrt(std::max(1.0, aspect))),
          o.renormalize ? std::sqrt(weights.size(0)) / clamp_min(norm(weights), 1e-12) : Tensor()};
}

detail::StagedUpdate::Commit prepare_muon(const MuonOptions& o,
                                          const std::vector<Update>& updates) {
  std::vector<MuonChange> changes;
  changes.reserve(updates.size());
  for (const Update& update : updates) changes.push_back(muon_change(o, update));
  return [&o, &updates, changes = std::move(changes)] {
    for (std::size_t i = 0; i < updates.size(); ++i) {
      const Parameter& weights = updates[i].state.parameter;
      updates[i].state.buffer("momentum_buffer").lerp_(weights.grad(), 1 - o.momentum);
      if (o.renormalize) weights.mul_(changes[i].renormalization);
      weights.mul_(1 - updates[i].lr * updates[i].weight_decay).sub_(changes[i].step);
    }
  };
}

Optimizer muon_with_adamw(const std::vector<Parameter>& parameters, const MuonOptions& o) {
  check_fields("muon", o);
  std::vector<Parameter> matrices;
  std::vector<Parameter> others;
  for (const Parameter& parameter : parameters)
    (parameter.dim() >= 2 && (!o.matrices || o.matrices(parameter)) ? matrices : others)
        .push_back(parameter);
  if (matrices.empty())
    fail<ValueError>("muon was given no parameter of two or more dimensions. Use adamw.");
  const detail::StagedUpdate update{
      [o](const std::vector<Update>& updates) { return prepare_muon(o, updates); }};
  Optimizer muon(matrices, o.lr, o.weight_decay, {.name = "muon", .apply = update, .buffers = 1});
  if (others.empty()) return muon;
  return combine({muon, o.others ? o.others(others) : AdamW(others, o.adamw)});
}

}  // namespace

void fields(MuonOptions& o, Fields& list) {
  list.add("lr", o.lr, "the learning rate").at_least(0);
  list.add("momentum", o.momentum, "how much of the last direction to keep").at_least(0).below(1);
  list.add("weight_decay", o.weight_decay,
           "times the rate, the share of each weight removed in a step")
      .at_least(0);
  list.add("nesterov", o.nesterov, "whether to look ahead along the momentum");
  list.add("ns_steps", o.ns_steps, "Newton-Schulz iterations").at_least(1);
  list.add("renormalize", o.renormalize,
           "whether each step first scales the rows to a mean square norm of 1");
  list.add("adamw_lr", o.adamw.lr, "the rate of the parameters that Muon leaves to AdamW")
      .at_least(0);
}

Muon::Muon(const std::vector<Parameter>& parameters, const MuonOptions& options)
    : Optimizer(muon_with_adamw(parameters, options)) {}

}  // namespace stretto::optim
