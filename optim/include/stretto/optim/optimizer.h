#pragma once

#include <array>
#include <optional>

#include "stretto/autograd/parameter.h"

namespace stretto::optim {

/// One parameter, and what an optimizer remembers about it.
struct ParameterState {
  Parameter parameter;
  int64_t step = 0;  ///< The updates that it has had, counting the one under way.
  NamedTensors buffers;

  /// The buffer of this name, which starts as zeros and lies in memory as the parameter does.
  const Tensor& buffer(const std::string& name);
};

/// Parameters that share a rate and a weight decay.
struct ParameterGroup {
  std::vector<ParameterState> states;
  double initial_lr = 0;
  double lr = 0;
  double weight_decay = 0;
};

/// What a group does differently from the optimizer's first.
struct GroupOptions {
  std::optional<double> lr;
  std::optional<double> weight_decay;
};

/// Updates parameters from their gradients. Copies share one optimizer.
class Optimizer {
 public:
  /// Updates those of one group's parameters that have a gradient. It runs under `no_grad`.
  using Rule =
      std::function<void(const ParameterGroup& group, const std::vector<ParameterState*>& states)>;

  /// No optimizer.
  Optimizer() = default;
  /// An optimizer of your own, with one group.
  Optimizer(const std::vector<Parameter>& parameters, double lr, double weight_decay, Rule rule);

  bool defined() const { return shared_ != nullptr; }
  /// Updates each parameter that has a gradient and isn't frozen.
  void step() const;
  /// Drops the gradients.
  void zero_grad() const;
  /// Sets each group's rate to its initial rate times `factor`.
  void set_lr_factor(double factor) const;
  /// Makes a group of these parameters. Any that the optimizer already has move to it.
  void add_group(const std::vector<Parameter>& parameters, const GroupOptions& options = {}) const;
  std::vector<ParameterGroup>& groups() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// PyTorch's SGD: weight decay joins the gradient.
struct SGD : Optimizer {
  SGD(const std::vector<Parameter>& parameters, const SgdOptions& options);
};

/// Composer's: each step multiplies the weights by 1 - weight_decay * lr / initial_lr.
struct DecoupledSGDW : Optimizer {
  DecoupledSGDW(const std::vector<Parameter>& parameters, const SgdOptions& options);
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0.01;
};

/// PyTorch's AdamW: each step multiplies the weights by 1 - weight_decay * lr.
struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options = {});
};

}  // namespace stretto::optim
