#include "base/format.h"
#include "nn/tree.h"
#include "stretto/tensor/scope.h"

namespace stretto::nn {
namespace {

// A wrong file can differ in hundreds of names; a few say enough.
void report(std::string& message, const char* heading, const std::vector<std::string>& items) {
  if (!items.empty()) message += formatted("\n  {}: {}", heading, some_of(items, 8));
}

}  // namespace

NamedTensors Module::state_dict() const {
  NamedTensors state;
  for (const auto& [path, module] : named_modules()) {
    const auto add = [&, &path = path](const std::string& name, const Tensor& value) {
      const std::string key = detail::child_path(path, name);
      if (!state.emplace(key, value.detach()).second)
        fail<ValueError>("two members of this module are named '{}'. Give each its own name.", key);
    };
    const Members members = detail::members_of(module);
    for (const auto& [name, parameter] : members.parameters) add(name, *parameter);
    for (const auto& [name, buffer] : members.buffers) add(name, *buffer);
  }
  return state;
}

UnmatchedKeys Module::check_state_dict(const NamedTensors& state, bool strict) const {
  const NamedTensors own = state_dict();
  UnmatchedKeys unmatched;
  std::vector<std::string> misfits;
  for (const auto& [name, value] : own) {
    const auto given = state.find(name);
    if (given == state.end()) {
      unmatched.missing.push_back(name);
    } else if (given->second.shape() != value.shape()) {
      misfits.push_back(
          formatted("{} is {} but the model's is {}", name, given->second.shape(), value.shape()));
    } else if (is_floating(given->second.dtype()) != is_floating(value.dtype())) {
      misfits.push_back(
          formatted("{} is {} but the model's is {}", name, given->second.dtype(), value.dtype()));
    }
  }
  for (const auto& [name, value] : state) {
    // PyTorch's batch norms keep this counter, which ours have no use for.
    if (!own.contains(name) && !name.ends_with("num_batches_tracked"))
      unmatched.unexpected.push_back(name);
  }

  std::string differences;
  report(differences, "different", misfits);
  if (strict) report(differences, "missing", unmatched.missing);
  if (strict) report(differences, "not in the model", unmatched.unexpected);
  if (!differences.empty())
    fail<ShapeError>("these weights don't fit the model. Build the model that saved them.{}",
                     differences);

  return unmatched;
}

UnmatchedKeys Module::load_state_dict(const NamedTensors& state, bool strict) const {
  UnmatchedKeys unmatched = check_state_dict(state, strict);
  const auto guard = no_grad();
  for (const auto& [name, value] : state_dict()) {
    if (const auto given = state.find(name); given != state.end()) value.copy_(given->second);
  }
  return unmatched;
}

}  // namespace stretto::nn
