// Optimizer steps: one pass over each value, and one parallel loop over all the parameters.
#pragma once

#include <span>

#include "kernels/context.h"

namespace stretto::kernels {

// One parameter as flat arrays in the same order, all f32 or all f64.
struct ParameterRange {
  int64_t count;
  Target weights;
  Source gradients;
  Target first_moment;   // or the momentum buffer; null for SGD without momentum
  Target second_moment;  // null for SGD
  int64_t step;          // this parameter's own count, from 1
};

// Weight decay comes in two forms: `decay` * w joins the gradient, and w is multiplied by `shrink`.
struct SgdStep {
  double lr;
  double momentum;
  double dampening;
  bool nesterov;
  double decay;
  double shrink;
};

struct AdamStep {
  double lr;
  double beta1;
  double beta2;
  double eps;
  double shrink;
};

void sgd_step(const Context& context, const SgdStep& step, std::span<const ParameterRange> ranges);
void adam_step(const Context& context, const AdamStep& step,
               std::span<const ParameterRange> ranges);

}  // namespace stretto::kernels
