#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// What gradient clipping limits.
enum class Clipping : std::uint8_t {
  norm,      ///< Scales all gradients down until their joint norm is the threshold.
  value,     ///< Clamps each number to it.
  adaptive,  ///< Keeps each output unit's gradient within that share of its weights' norm.
};

/// The settings of `GradientClipping`.
struct GradientClippingOptions {
  Clipping clipping_type = Clipping::norm;
  double clipping_threshold = 1;
};
void fields(GradientClippingOptions& o, Fields& list);

namespace functional {

/// Limits these parameters' gradients, in place.
void apply_gradient_clipping(const std::vector<Parameter>& parameters, Clipping clipping_type,
                             double clipping_threshold);

}  // namespace functional

namespace algorithms {

/// Limits the gradients before each step.
class GradientClipping final : public Algorithm {
 public:
  explicit GradientClipping(const GradientClippingOptions& options = {});
  void on(Event event, State& state) override;

 private:
  GradientClippingOptions options_;
};

}  // namespace algorithms
}  // namespace stretto
