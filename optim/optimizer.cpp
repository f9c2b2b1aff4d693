#include "stretto/optim/optimizer.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/autograd/ops.h"

namespace stretto::optim {
namespace {

bool is_active(const ParameterState& state) {
  return state.parameter.requires_grad() && state.parameter.grad_values().defined();
}

void check_gradient(const Rule& rule, const Parameter& parameter) {
  if (size_of(parameter.dtype()) < 4) {
    fail<DTypeError>(
        "parameter '{}' is {}, too coarse to take small steps. Keep weights in f32, and use mixed "
        "precision.",
        parameter.path(), parameter.dtype());
  }
  if (parameter.sparse_grad().defined() == rule.sparse) return;
  fail<ValueError>(
      "{} takes {} gradients, but parameter '{}' has a {} one. Give that parameter to a {} "
      "optimizer, and combine the two.",
      rule.name, rule.sparse ? "sparse" : "dense", parameter.path(),
      rule.sparse ? "dense" : "sparse", rule.sparse ? "dense" : "sparse");
}

// One rule's part of a step.
struct RuleWork {
  const Rule* rule;
  std::vector<Update> updates;
  std::vector<Update> own;  // those of them that this process applies
  detail::StagedUpdate::Commit commit;
  bool is_done = false;

  void prepare(const Selector& owns) {
    if (owns && rule->before_sharing && !updates.empty()) rule->before_sharing(updates);
    for (const Update& update : updates) {
      if (!owns || owns(update.state.parameter)) own.push_back(update);
    }
    const auto* staged = rule->apply.target<detail::StagedUpdate>();
    if (staged != nullptr && !own.empty()) commit = staged->prepare(own);
  }

  void count_step(int64_t change) const {
    for (const Update& update : updates) update.state.step += change;
  }
};

// A user's rule may fail at any point, so it goes before the prepared ones move anything.
void apply_all(std::vector<RuleWork>& work, const Selector& owns) {
  for (const RuleWork& part : work) part.count_step(1);
  try {
    for (RuleWork& part : work) part.prepare(owns);
    for (const bool prepared : {false, true}) {
      for (RuleWork& part : work) {
        if (part.own.empty() || prepared != static_cast<bool>(part.commit)) continue;
        if (prepared) part.commit();
        else part.rule->apply(part.own);
        part.is_done = true;
      }
    }
  } catch (...) {
    for (const RuleWork& part : work) part.count_step(part.is_done ? 0 : -1);
    throw;
  }
}

ParameterGroup empty_group_like(const ParameterGroup& model, const GroupOptions& options) {
  const double lr = detail::not_negative("lr", options.lr.value_or(model.initial_lr));
  return {{},
          model.rule,
          lr,
          lr,
          detail::not_negative("weight_decay", options.weight_decay.value_or(model.weight_decay))};
}

void check_each_appears_once(const std::vector<ParameterGroup>& groups) {
  std::set<const void*> seen;
  for (const ParameterGroup& group : groups) {
    for (const ParameterState& state : group.states) {
      if (!seen.insert(&state.parameter.impl()).second)
        fail<ValueError>(
            "parameter '{}' was given to the optimizer twice, and would take two steps.",
            state.parameter.path());
    }
  }
}

// Returns how many groups it made.
std::size_t split_groups(std::vector<ParameterGroup>& groups, const Selector& selector,
                         const GroupOptions& options) {
  std::vector<ParameterGroup> added;
  for (ParameterGroup& group : groups) {
    ParameterGroup chosen = empty_group_like(group, options);
    const auto rest = std::stable_partition(
        group.states.begin(), group.states.end(),
        [&](const ParameterState& state) { return !selector(state.parameter); });
    chosen.states.assign(rest, group.states.end());
    group.states.erase(rest, group.states.end());
    if (!chosen.states.empty()) added.push_back(std::move(chosen));
  }
  std::erase_if(groups, [](const ParameterGroup& group) { return group.states.empty(); });
  groups.insert(groups.end(), added.begin(), added.end());
  return added.size();
}

}  // namespace

const Tensor& ParameterState::buffer(const std::string& name) {
  Tensor& values = buffers[name];
  if (!values.defined() || values.shape() != parameter.shape()) values = zeros_like(parameter);
  if (values.dtype() != parameter.dtype() || values.device() != parameter.device() ||
      !stretto::detail::same_strides(values.shape(), values.strides(), parameter.strides())) {
    values =
        empty_like(parameter).copy_(values);  // it came from a file, or the parameter has moved
  }
  return values;
}

const Tensor& ParameterState::row_buffer(const std::string& name) {
  Tensor& values = buffers[name];
  const Shape rows{parameter.size(0)};
  return values = values.defined() && values.shape() == rows
                      ? values.to(parameter.dtype()).to(parameter.device())
                      : zeros(rows, options_of(parameter));
}

Selector named(std::string pattern) {
  return [pattern = std::move(pattern)](const Parameter& parameter) {
    return fnmatch(pattern.c_str(), parameter.path().c_str(), 0) == 0;
  };
}

bool biases_and_norms(const Parameter& parameter) { return parameter.dim() < 2; }

Optimizer::Optimizer(const std::vector<Parameter>& parameters, double lr, double weight_decay,
                     Rule rule)
    : shared_(std::make_shared<Shared>()) {
  if (parameters.empty())
    fail<ValueError>("{} was given no parameters. List a layer's own in its members().", rule.name);
  ParameterGroup& first = groups().emplace_back(empty_group_like(
      {.rule = std::make_shared<const Rule>(std::move(rule))}, {lr, weight_decay}));
  for (const Parameter& parameter : parameters) first.states.push_back({parameter});
  check_each_appears_once(groups());
}

Optimizer::Optimizer(const Optimizer& inner, Wrapper wrapper)
    : shared_(inner.shared_),
      wrapped_step_([inner, wrapper = std::move(wrapper)](const Recompute& recompute) {
        wrapper(inner, recompute);
      }) {
  shared();
}

Optimizer::Shared& Optimizer::shared() const {
  if (!shared_)
    fail<ValueError>("this optimizer is undefined: assign one such as optim::SGD to it first.");
  return *shared_;
}

Optimizer Optimizer::group(const Selector& selector, const GroupOptions& options) const {
  if (split_groups(groups(), selector, options) == 0) {
    fail<ValueError>(
        "the group chooses none of the optimizer's parameters, whose paths look like '{}'.",
        groups().front().states.back().parameter.path());
  }
  return *this;
}

Optimizer Optimizer::no_decay() const {
  split_groups(groups(), biases_and_norms, {.weight_decay = 0});
  return *this;
}

void Optimizer::add_group(const std::vector<Parameter>& parameters,
                          const GroupOptions& options) const {
  if (parameters.empty()) return;
  std::vector<ParameterGroup> extended = groups();
  extended.push_back(empty_group_like(groups().front(), options));
  for (const Parameter& parameter : parameters) extended.back().states.push_back({parameter});
  check_each_appears_once(extended);
  groups() = std::move(extended);
}

std::vector<ParameterState*> Optimizer::active_states() const {
  std::vector<ParameterState*> active;
  for (ParameterGroup& group : groups()) {
    for (ParameterState& state : group.states) {
      if (is_active(state)) active.push_back(&state);
    }
  }
  return active;
}

void Optimizer::step(const Recompute& recompute) const {
  if (wrapped_step_) return wrapped_step_(recompute);
  std::vector<RuleWork> work;
  for (ParameterGroup& group : groups()) {
    const auto entry = std::ranges::find(work, group.rule.get(), &RuleWork::rule);
    RuleWork& part = entry != work.end() ? *entry : work.emplace_back(RuleWork{group.rule.get()});
    for (ParameterState& state : group.states) {
      if (!is_active(state)) continue;
      check_gradient(*group.rule, state.parameter);
      if (!part.updates.empty())
        stretto::detail::require_on("an optimizer's step", part.updates[0].state.parameter.device(),
                                    state.parameter);
      part.updates.push_back({state, group.lr, group.initial_lr, group.weight_decay});
    }
  }
  const auto guard = no_grad();
  const stretto::detail::OpSpan span("optimizer step");
  apply_all(work, shared().owns);
  // A user's rule may have written through a pointer, and a GPU keeps 16-bit copies of weights.
  for (const RuleWork& part : work) {
    for (const Update& update : part.updates) {
      if (stretto::detail::is_gpu(update.state.parameter.device()))
        stretto::detail::note_write(update.state.parameter);
    }
  }
  if (shared().exchange) shared().exchange();
  ++step_count();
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

Optimizer combine(const std::vector<Optimizer>& optimizers) {
  if (optimizers.empty()) fail<ValueError>("combine: needs at least one optimizer.");
  if (optimizers.size() == 1) return optimizers.front();
  Optimizer result;
  result.shared_ = std::make_shared<Optimizer::Shared>();
  for (const Optimizer& part : optimizers) {
    if (part.wrapped_step_)
      fail<ValueError>(
          "combine: SAM and Lookahead go around the combined optimizer, not around its parts.");
    result.groups().insert(result.groups().end(), part.groups().begin(), part.groups().end());
  }
  check_each_appears_once(result.groups());
  return result;
}

Tensor gradient_norm(const Optimizer& optimizer) {
  Tensor squares = zeros({}, DType::f64);
  for (const ParameterState* state : optimizer.active_states())
    squares = squares + square(norm(state->parameter.grad_values()).to(DType::f64));
  return sqrt(squares);
}

}  // namespace stretto::optim
