// Training with several outputs, losses or optimizers. See examples/vae.cpp and examples/gan.cpp.
#pragma once

#include "stretto/optim/optimizer.h"
#include "stretto/trainer/model.h"

namespace stretto {

/// The name of the output that becomes `State::outputs`, for the model's own loss and metrics.
inline constexpr const char* kMainOutput = "outputs";

/// One term of a phase's loss, which is the total of `weight * sum / count` over its terms.
struct LossTerm {
  /// Its mean is logged, without the weight, as "train/loss/PHASE/NAME". A lone term needs no name.
  std::string name;
  double weight = 1;
  /// The SUM over a batch, and not the mean. By default the model's `loss` of the main output.
  std::function<Tensor(const NamedTensors& outputs, const Targets& targets, const Batch& batch)>
      sum;
  /// How many values `sum` adds up for a batch. By default one for each sample, or the model's
  /// `loss_count` if the term is the model's `loss`.
  std::function<int64_t(const Batch& batch)> count;
};

/// A forward pass, a backward pass and an update. Each batch goes through the phases in order.
/// Whatever a phase leaves out comes from the Trainer's `model` and `optimizer`.
struct Phase {
  /// Its loss is logged as "train/loss/NAME". A lone phase needs no name. A named one has random
  /// numbers of its own, from the seed `mix_key(seed, name)`.
  std::string name;
  /// By default the model's `forward` or `eval_forward`, as the main output.
  std::function<NamedTensors(const nn::Module& module, const Batch& batch)> forward;
  std::vector<LossTerm> losses;  ///< By default one term: the model's `loss`.
  optim::Optimizer optimizer;    ///< Only its parameters get gradients in this phase.
};

}  // namespace stretto
