// How an optimizer follows a model's surgery.
#include <algorithm>

#include "stretto/optim/optimizer.h"

namespace stretto::optim {
namespace {

bool holds(const std::vector<Parameter>& list, const Parameter& parameter) {
  return std::any_of(list.begin(), list.end(),
                     [&](const Parameter& other) { return other.is_same(parameter); });
}

const Parameter& nearest(const std::vector<Parameter>& old, const Parameter& added) {
  const auto closeness = [&](const Parameter& other) {
    const std::string& path = added.path();
    const auto shared =
        std::mismatch(path.begin(), path.end(), other.path().begin(), other.path().end()).first;
    return std::pair(biases_and_norms(other) == biases_and_norms(added),
                     std::count(path.begin(), shared, '.'));
  };
  return *std::max_element(old.begin(), old.end(), [&](const Parameter& a, const Parameter& b) {
    return closeness(a) < closeness(b);
  });
}

ParameterGroup* group_of(std::vector<ParameterGroup>& groups, const Parameter& parameter) {
  for (ParameterGroup& group : groups) {
    for (const ParameterState& state : group.states) {
      if (state.parameter.is_same(parameter)) return &group;
    }
  }
  return nullptr;
}

}  // namespace

void Optimizer::follow(const std::vector<Parameter>& before,
                       const std::vector<Parameter>& after) const {
  for (const Parameter& parameter : after) {
    if (holds(before, parameter) || group_of(groups(), parameter) != nullptr) continue;
    // Where its neighbour was left out of training, so is it.
    ParameterGroup* group =
        before.empty() ? &groups().front() : group_of(groups(), nearest(before, parameter));
    if (group != nullptr) group->states.push_back({parameter});
  }
  for (ParameterGroup& group : groups())
    std::erase_if(group.states, [&](const ParameterState& state) {
      return holds(before, state.parameter) && !holds(after, state.parameter);
    });
  if (std::any_of(groups().begin(), groups().end(),
                  [](const ParameterGroup& group) { return !group.states.empty(); }))
    std::erase_if(groups(), [](const ParameterGroup& group) { return group.states.empty(); });
}

}  // namespace stretto::optim
