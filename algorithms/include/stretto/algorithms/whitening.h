// A first layer that is computed from the data, and not trained.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of patch whitening.
struct PatchWhiteningOptions {
  int64_t samples = 1000;  ///< The algorithm takes its patches from the first so many.
  double eps = 5e-4;       ///< Added to each direction's variance.
};
void fields(PatchWhiteningOptions& o, Fields& list);

namespace functional {

/// Makes the model's first convolution whiten these images' patches, and freezes its weight. It
/// must have a filter for each of a patch's values, or two, and then the second half negates the
/// first.
void apply_patch_whitening(const nn::Module& model, const Tensor& images,
                           const PatchWhiteningOptions& options = {});

}  // namespace functional

namespace algorithms {

/// Whitens with the training data before any checkpoint is loaded.
class PatchWhitening final : public Algorithm {
 public:
  explicit PatchWhitening(const PatchWhiteningOptions& options = {});
  void on(Event event, State& state) override;

 private:
  PatchWhiteningOptions options_;
};

}  // namespace algorithms
}  // namespace stretto
