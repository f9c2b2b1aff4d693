#pragma once

#include "stretto/autograd/tape.h"

namespace stretto {

/// The settings of `gradcheck`.
struct GradcheckOptions {
  double eps = 1e-6;  ///< The step of the central differences.
  double atol = 1e-6;
  double rtol = 1e-4;
  int64_t max_elements = 0;  ///< If positive, checks that many elements of each input, at random.
};

/// True if the gradients agree; otherwise `message` names the first that doesn't.
struct GradcheckResult {
  std::string message;
  explicit operator bool() const { return message.empty(); }
};

/// Compares the tape's gradients with finite differences, for each input that requires a gradient.
/// Those must be f64. The output is weighted at random, so one pass covers all its elements.
[[nodiscard]] GradcheckResult gradcheck(const TensorFunction& function,
                                        const std::vector<Tensor>& inputs,
                                        const GradcheckOptions& options = {});

}  // namespace stretto
