#include "stretto/algorithms/gradient_clipping.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/base/fields.h"

namespace stretto {
namespace {

// Without it, a tensor that starts at zero could never move.
constexpr double kLeastWeightNorm = 1e-3;

void check_threshold(double threshold) {
  if (!(threshold > 0)) fail<ValueError>("clipping_threshold must be positive; got {}.", threshold);
}

Tensor unit_norms(const Tensor& x) {
  if (x.dim() < 2) return norm(x);
  Shape others;
  for (int64_t dim = 1; dim < x.dim(); ++dim) others.push_back(dim);
  return norm(x, 2, others, true);
}

void clip_adaptively(const Parameter& parameter, double threshold) {
  const RowGradient sparse = parameter.sparse_grad();
  const Tensor gradient = parameter.grad_values();
  const Tensor weights = sparse.defined() ? parameter[sparse.indices] : Tensor(parameter);
  gradient.mul_(clamp_max(
      threshold * clamp_min(unit_norms(weights), kLeastWeightNorm) / unit_norms(gradient), 1));
}

}  // namespace

void fields(GradientClippingOptions& o, Fields& list) {
  list.add(
      "clipping_type", o.clipping_type,
      "norm (all together), value, or adaptive (against each unit's weights)",
      {{"norm", Clipping::norm}, {"value", Clipping::value}, {"adaptive", Clipping::adaptive}});
  list.add("clipping_threshold", o.clipping_threshold, "the limit");
}

void functional::apply_gradient_clipping(const std::vector<Parameter>& parameters,
                                         Clipping clipping_type, double clipping_threshold) {
  check_threshold(clipping_threshold);
  const auto guard = no_grad();
  std::vector<Tensor> gradients;
  std::vector<Tensor> norms;
  for (const Parameter& parameter : parameters) {
    const Tensor gradient = parameter.grad_values();
    if (!gradient.defined()) continue;
    if (clipping_type == Clipping::value) gradient.clamp_(-clipping_threshold, clipping_threshold);
    if (clipping_type == Clipping::adaptive) clip_adaptively(parameter, clipping_threshold);
    if (clipping_type == Clipping::norm)
      norms.push_back(norm(gradients.emplace_back(gradient)).to(DType::f64));
  }
  if (norms.empty()) return;
  const Tensor scale = clamp_max(clipping_threshold / (norm(stack(norms)) + 1e-6), 1);
  for (const Tensor& gradient : gradients) gradient.mul_(scale);
}

namespace algorithms {

GradientClipping::GradientClipping(const GradientClippingOptions& options) : options_(options) {
  check_threshold(options.clipping_threshold);
}

void GradientClipping::on(Event event, State& state) {
  if (event == Event::after_train_batch)
    functional::apply_gradient_clipping(state.model.module.parameters(), options_.clipping_type,
                                        options_.clipping_threshold);
}

}  // namespace algorithms
}  // namespace stretto
