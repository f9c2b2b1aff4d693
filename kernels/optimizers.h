// Optimizer steps: one pass over each value, and one parallel loop over all the parameters.
#pragma once

#include <span>

#include "stretto/kernels/context.h"

namespace stretto::kernels {

// What differs from one parameter to the next. Weight decay comes in two forms: `decay` * w joins
// the gradient, and w is multiplied by `shrink`.
struct StepSize {
  int64_t step;  // this parameter's own count, from 1
  double lr;
  double decay = 0;
  double shrink = 1;
};

// One parameter as flat arrays in the same order, all f32 or all f64.
struct ParameterRange {
  int64_t count;
  StepSize size;
  Target weights;
  Source gradients;
  Target first_moment;  // each of these three is null where the rule has no use for it
  Target second_moment;
  Target extra;
};

struct SgdStep {
  double momentum;
  double dampening;
  bool nesterov;
};

struct AdamStep {
  double beta1;
  double beta2;
  double eps;
  bool amsgrad;  // `extra` then holds the largest second moment so far
};

// RMSprop, or with a `keep` and an `intake` of 1, Adagrad. `second_moment` holds the squares,
// `first_moment` any momentum, and `extra` the mean gradient if it is centered.
struct RootMeanSquareStep {
  double keep;    // of the squares so far
  double intake;  // of the new one
  double eps;
  double momentum = 0;
  bool centered = false;
  double lr_decay = 0;
  double first_squares = 0;
};

// On a CPU, `extra` is room for the direction. The parameters may share it.
struct LambStep {
  double beta1;
  double beta2;
  double eps;
  double max_grad_norm;  // or 0
  bool bias_correction;
  bool grad_averaging;
  bool decay_in_update;       // or else in the gradient
  bool always_trusts;         // whether the trust ratio applies even without weight decay
  double gradient_scale = 1;  // the kernel sets this

  constexpr double scale_for(double gradient_norm) const {
    return max_grad_norm > 0 && gradient_norm > max_grad_norm ? max_grad_norm / gradient_norm : 1;
  }
  // The rate times the trust ratio.
  constexpr double rate_for(const StepSize& size, double weight_norm, double direction_norm) const {
    const bool trusts =
        (size.decay != 0 || always_trusts) && weight_norm != 0 && direction_norm != 0;
    return trusts ? size.lr * weight_norm / direction_norm : size.lr;
  }
};

void optimizer_step(const Context& context, const SgdStep& step,
                    std::span<const ParameterRange> parameters);
void optimizer_step(const Context& context, const AdamStep& step,
                    std::span<const ParameterRange> parameters);
void optimizer_step(const Context& context, const RootMeanSquareStep& step,
                    std::span<const ParameterRange> parameters);
void optimizer_step(const Context& context, const LambStep& step,
                    std::span<const ParameterRange> parameters);

// Adam on some rows of a table. A moment is one value for each element, or one for each row.
struct RowAdamStep {
  int64_t rows;
  int64_t width;
  const int64_t* indices;  // distinct, and in range
  Source gradients;        // [rows][width]
  Target weights;
  Target first_moment;
  Target second_moment;
  bool first_per_row;
  bool second_per_row;
  double step_size;  // the rate, with both bias corrections
  double beta1;
  double beta2;
  double eps;
};

void row_adam_step(const Context& context, const RowAdamStep& step);

}  // namespace stretto::kernels
