// Surgery that makes two thin layers of a wide one.
#pragma once

#include "stretto/algorithms/surgery.h"

namespace stretto {

/// A latent size below 1 is a share of the layer's narrower side. A layer stays whole unless both
/// sides reach the minimum and the two factors are smaller than it.
struct FactorizeOptions {
  bool factorize_convs = true;
  bool factorize_linears = true;
  int64_t min_channels = 256;
  double latent_channels = 0.25;
  int64_t min_features = 256;
  double latent_features = 128;
  bool keep_weights =
      true;  ///< The factors start as the weight's truncated SVD, or else at random.
};
void fields(FactorizeOptions& o, Fields& list);

namespace functional {

/// The defaults are those of Composer's function, which differ from its class's.
int64_t apply_factorization(const nn::Module& model,
                            const FactorizeOptions& options = {true, true, 512, 0.25, 512, 0.25},
                            const optim::Optimizer& optimizer = {});

}  // namespace functional

namespace algorithms {

/// Factorises wide linear layers and ungrouped convolutions.
struct Factorize final : SurgeryAlgorithm {
  explicit Factorize(const FactorizeOptions& options = {});
};

}  // namespace algorithms
}  // namespace stretto
