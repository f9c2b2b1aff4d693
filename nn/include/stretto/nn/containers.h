// Containers look at their layers when called, and run these as one op, with the same result:
// a BatchNorm with the residual sum and the activation after it; a Linear or an InstanceNorm with
// its activation.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::nn {

/// Applies its layers in order. They are named "0", "1" and so on.
class Sequential final : public Layer {
 public:
  std::vector<Module> layers;

  Sequential() = default;
  Sequential(std::initializer_list<Module> modules) : layers(modules) {}
  explicit Sequential(std::vector<Module> modules) : layers(std::move(modules)) {}

  Tensor forward(const Tensor& x) override;
  void members(Members& list) override;
};

/// The settings of `Residual`.
struct ResidualOptions {
  Module skip;        ///< The identity by default.
  Module activation;  ///< None by default.
};

/// activation(body(x) + skip(x))
class Residual final : public Layer {
 public:
  Module body;
  Module skip;
  Module activation;

  explicit Residual(Module branch, const ResidualOptions& options = {})
      : body(std::move(branch)), skip(options.skip), activation(options.activation) {}

  Tensor forward(const Tensor& x) override;
  void members(Members& list) override;
};

/// `block(x)`, checkpointed if `scope().recompute_activations` is set. A model that loops over its
/// own blocks calls them through this; a Sequential needs nothing.
Tensor run_block(const Module& block, const Tensor& x);

/// norm(residual + dropout(branch)), as one op if the two are a LayerNorm and a Dropout.
Tensor add_and_norm(const Tensor& residual, const Tensor& branch, const Module& dropout,
                    const Module& norm);

}  // namespace stretto::nn
