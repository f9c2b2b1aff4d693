#include "stretto/optim/optimizer.h"

#include <algorithm>

#include "optim/checks.h"
#include "stretto/tensor/scope.h"
#include "tensor/raw.h"

namespace stretto::optim {

struct Optimizer::Shared {
  std::vector<ParameterGroup> groups;
  Rule rule;
};

const Tensor& ParameterState::buffer(const std::string& name) {
  Tensor& values = buffers[name];
  if (!values.defined() || values.shape() != parameter.shape()) values = zeros_like(parameter);
  if (values.dtype() != parameter.dtype() || values.strides() != parameter.strides()) {
    values = empty_like(parameter).copy_(values);  // the parameter has been given other memory
  }
  return values;
}

Optimizer::Optimizer(const std::vector<Parameter>& parameters, double lr, double weight_decay,
                     Rule rule)
    : shared_(std::make_shared<Shared>()) {
  if (parameters.empty())
    fail<ValueError>("the optimizer was given no parameters. List a layer's own in its members().");
  shared_->rule = std::move(rule);
  add_group(parameters, {lr, weight_decay});
}

std::vector<ParameterGroup>& Optimizer::groups() const {
  if (!shared_)
    fail<ValueError>("this optimizer is undefined: assign one such as optim::SGD to it first.");
  return shared_->groups;
}

void Optimizer::add_group(const std::vector<Parameter>& parameters,
                          const GroupOptions& options) const {
  ParameterGroup added;
  added.initial_lr = added.lr =
      detail::not_negative("lr", options.lr ? *options.lr : groups().front().initial_lr);
  added.weight_decay = detail::not_negative(
      "weight_decay", options.weight_decay ? *options.weight_decay : groups().front().weight_decay);
  std::map<const void*, std::size_t> places;
  for (const Parameter& parameter : parameters) {
    if (places.emplace(&parameter.impl(), added.states.size()).second)
      added.states.push_back({parameter});
  }
  for (ParameterGroup& group : groups()) {
    std::erase_if(group.states, [&](const ParameterState& state) {
      const auto place = places.find(&state.parameter.impl());
      if (place != places.end()) added.states[place->second] = state;
      return place != places.end();
    });
  }
  groups().push_back(std::move(added));
}

void Optimizer::step() const {
  const auto guard = no_grad();
  for (ParameterGroup& group : groups()) {
    std::vector<ParameterState*> active;
    for (ParameterState& state : group.states) {
      if (state.parameter.requires_grad() && state.parameter.grad().defined())
        active.push_back(&state);
    }
    for (ParameterState* state : active) ++state->step;
    try {
      shared_->rule(group, active);
    } catch (...) {
      for (ParameterState* state : active) --state->step;
      throw;
    }
  }
}

void Optimizer::zero_grad() const {
  for (const ParameterGroup& group : groups()) {
    for (const ParameterState& state : group.states) state.parameter.set_grad({});
  }
}

void Optimizer::set_lr_factor(double factor) const {
  detail::not_negative("the schedule's factor", factor);
  for (ParameterGroup& group : groups()) group.lr = group.initial_lr * factor;
}

}  // namespace stretto::optim
