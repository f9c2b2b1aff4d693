#pragma once

#include <optional>

#include "stretto/autograd/parameter.h"

namespace stretto::optim {

/// One parameter, and what an optimizer remembers about it. Checkpoints keep all of it.
struct ParameterState {
  Parameter parameter;
  int64_t step = 0;  ///< The updates that it has had, counting the one under way.
  NamedTensors buffers;

  /// The buffer of this name, which starts as zeros and has the parameter's strides.
  const Tensor& buffer(const std::string& name);
  /// The same with one value for each of the parameter's rows.
  const Tensor& row_buffer(const std::string& name);
};

/// A parameter that has a gradient, with its group's settings.
struct Update {
  ParameterState& state;
  double lr;
  double initial_lr;
  double weight_decay;
};

/// How an optimizer changes parameters. Write one for an optimizer of your own.
struct Rule {
  std::string name;  ///< For errors, and so that a checkpoint's state goes only to its own rule.
  /// Called once in a step, under `no_grad`, for all of this rule's parameters.
  std::function<void(const std::vector<Update>& updates)> apply;
  bool sparse = false;  ///< Whether it takes gradients as rows, and not dense ones.
  /// When processes share the updates out, `apply` sees only some. This sees all of them first.
  std::function<void(const std::vector<Update>& updates)> before_sharing;
  int64_t buffers = 0;  ///< How many it keeps of each parameter's size, to estimate a run's memory.
};

/// Parameters that share a rule, a rate and a weight decay.
struct ParameterGroup {
  std::vector<ParameterState> states;
  std::shared_ptr<const Rule> rule;
  double initial_lr = 0;
  double lr = 0;
  double weight_decay = 0;
};

/// What a group does differently.
struct GroupOptions {
  std::optional<double> lr;
  std::optional<double> weight_decay;
};

/// Chooses parameters.
using Selector = std::function<bool(const Parameter&)>;
/// Those whose paths match a pattern such as "*.bias" or "0.*".
Selector named(std::string pattern);
/// Those of fewer than two dimensions.
bool biases_and_norms(const Parameter& parameter);

/// Updates parameters from their gradients. Copies share one optimizer.
class Optimizer {
 public:
  /// Computes the gradients again, at the weights as they now are.
  using Recompute = std::function<void()>;
  /// Takes the place of a step, and calls `inner.step` as part of it.
  using Wrapper = std::function<void(const Optimizer& inner, const Recompute& recompute)>;

  /// No optimizer.
  Optimizer() = default;
  Optimizer(const std::vector<Parameter>& parameters, double lr, double weight_decay, Rule rule);
  /// The same groups and state as `inner`, with another step.
  Optimizer(const Optimizer& inner, Wrapper wrapper);

  bool defined() const { return shared_ != nullptr; }  ///< False for no optimizer.
  /// Updates each parameter that has a gradient and isn't frozen. Only SAM needs `recompute`.
  void step(const Recompute& recompute = {}) const;
  /// Drops the gradients.
  void zero_grad() const;
  /// Sets each group's rate to its initial rate times `factor`.
  void set_lr_factor(double factor) const;

  /// Moves the chosen parameters to a group of their own, and returns this optimizer.
  /// Throws if none is chosen.
  Optimizer group(const Selector& selector, const GroupOptions& options) const;
  /// Switches weight decay off for any biases and norms.
  Optimizer no_decay() const;
  /// Adds new parameters, as a group with the first one's rule.
  void add_group(const std::vector<Parameter>& parameters, const GroupOptions& options = {}) const;

  /// Follows surgery, given the model's parameters before and after it. It drops those that are
  /// gone, and each new one joins the group of the old one nearest to it, a matrix's or else a
  /// bias's.
  void follow(const std::vector<Parameter>& before, const std::vector<Parameter>& after) const;

  /// Makes a step update only the parameters that `owns` chooses, and then call `exchange`. With no
  /// arguments, it updates all again.
  void share_out(Selector owns = {}, std::function<void()> exchange = {}) const {
    shared().owns = std::move(owns);
    shared().exchange = std::move(exchange);
  }

  std::vector<ParameterGroup>& groups() const { return shared().groups; }  ///< Open to change.
  /// The states of the parameters that the next step would update.
  std::vector<ParameterState*> active_states() const;
  /// The steps taken so far.
  int64_t& step_count() const { return shared().steps; }

 private:
  friend Optimizer combine(const std::vector<Optimizer>& optimizers);
  struct Shared {
    std::vector<ParameterGroup> groups;
    int64_t steps = 0;
    Selector owns;
    std::function<void()> exchange;
  };
  Shared& shared() const;

  std::shared_ptr<Shared> shared_;
  std::function<void(const Recompute&)> wrapped_step_;
};

/// One new optimizer from several with different parameters, such as a dense and a sparse one.
/// Wrap SAM or Lookahead around the result, not around the parts.
Optimizer combine(const std::vector<Optimizer>& optimizers);

/// The L2 norm of all the gradients that the next step would use, as an f64 tensor.
Tensor gradient_norm(const Optimizer& optimizer);

}  // namespace stretto::optim
