// Alone in its file, so that only a program that calls it links every surgery.
#include "stretto/algorithms/convolutions.h"
#include "stretto/algorithms/dropping.h"
#include "stretto/algorithms/factorize.h"
#include "stretto/algorithms/lora.h"
#include "stretto/algorithms/transformers.h"

namespace stretto::algorithms {

nn::SurgeryRegistry builtin_surgeries() {
  nn::SurgeryRegistry registry;
  [&](const auto&... methods) { (methods.add_to(registry), ...); }(
      Alibi(), BlurPool(), Factorize(), GatedLinearUnits(), GhostBatchNorm(), GyroDropout(), Lora(),
      LowPrecisionLayerNorm(), SqueezeExcite(), StochasticDepth(), WeightStandardization());
  return registry;
}

}  // namespace stretto::algorithms
