#include "stretto/nn/module.h"

#include <algorithm>
#include <ostream>
#include <set>

#include "base/format.h"
#include "nn/tree.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/random.h"
#include "stretto/tensor/scope.h"
#include "tensor/impl.h"
#include "tensor/named.h"
#include "tensor/quantized.h"

namespace stretto::nn {
namespace {

using detail::child_path;
using detail::members_of;

void collect(const std::string& path, const Module& module,
             std::vector<std::pair<std::string, Module>>& found) {
  found.emplace_back(path, module);
  for (const auto& [name, child] : members_of(module).children)
    collect(child_path(path, name), *child, found);
}

// The member that holds the module at `path`, starting from its character `start`.
Module& slot_at(const Module& parent, const std::string& path, std::size_t start = 0) {
  std::vector<std::string> names;
  for (const auto& [name, child] : members_of(parent).children) {
    const std::string_view rest = std::string_view(path).substr(start);
    if (rest == name) return *child;
    if (rest.starts_with(name + ".")) return slot_at(*child, path, start + name.size() + 1);
    names.push_back(path.substr(0, start) + name);
  }
  fail<ValueError>("no module at '{}'. The nearest are: {}.", path,
                   names.empty() ? "none" : join(names));
}

std::string tree_text(const Module& module, const std::string& indent) {
  std::string text = module.layer().describe();
  for (const auto& [name, child] : members_of(module).children)
    text += formatted("\n{}  {}: {}", indent, name, tree_text(*child, indent + "  "));
  return text;
}

}  // namespace

void Members::child(std::string name, Module& module) {
  if (module.defined()) children.emplace_back(std::move(name), &module);
}

void Members::parameter(std::string name, Parameter& value) {
  if (value.defined()) parameters.emplace_back(std::move(name), &value);
}

void Members::buffer(std::string name, Tensor& value) {
  if (value.defined()) buffers.emplace_back(std::move(name), &value);
}

std::string Layer::describe() const { return class_name(typeid(*this)); }

Tensor Layer::operator()(const Tensor& x) {
  const auto site = keyed();
  return forward(x);
}

Tensor Layer::operator()(const NamedTensors& inputs) {
  const auto site = keyed();
  return forward_inputs(inputs);
}

Tensor Layer::forward_inputs(const NamedTensors& inputs) {
  return forward(input_named(inputs, "inputs"));
}

const Tensor& input_named(const NamedTensors& inputs, const std::string& name) {
  return stretto::detail::tensor_named(inputs, name);
}

Layer& Module::layer() const {
  if (!layer_) fail<ValueError>("this module is undefined: assign a layer to it first.");
  return *layer_;
}

void Module::key_sites(std::uint64_t site) const {
  layer().site_ = site;
  for (const auto& [name, child] : members_of(*this).children)
    child->key_sites(mix_key(mix_key(site, "."), name));
}

std::vector<std::pair<std::string, Module>> Module::named_modules() const {
  std::vector<std::pair<std::string, Module>> found;
  collect("", *this, found);
  return found;
}

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> found;
  std::set<const void*> seen;
  for (const auto& [path, module] : named_modules()) {
    for (const auto& [name, parameter] : members_of(module).parameters) {
      if (seen.insert(&parameter->impl()).second)
        found.push_back(parameter->at_path(child_path(path, name)));
    }
  }
  return found;
}

int64_t Module::num_parameters() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters())
    count += stretto::detail::logical_shape(parameter).numel();
  return count;
}

Module Module::submodule(const std::string& path) const {
  return path.empty() ? *this : slot_at(*this, path);
}

void Module::replace(const std::string& path, const Module& replacement) const {
  Module& slot = slot_at(*this, path);
  for (const auto& [inner_path, inner] : replacement.named_modules()) {
    for (const auto& [name, child] : members_of(inner).children) {
      if (child == &slot)
        fail<ValueError>("replace: the module for '{}' contains its own parent. Use a clone().",
                         path);
    }
  }
  replacement.train(slot.is_training());
  slot = replacement;
  key_sites(layer_->site_);
}

void Module::train(bool training) const {
  layer().set_training(training);
  for (const auto& [name, child] : members_of(*this).children) child->train(training);
}

void Module::zero_grad() const {
  for (const Parameter& parameter : parameters()) parameter.set_grad({});
}

void Module::requires_grad_(bool enabled) const {
  const std::vector<Parameter> all = parameters();
  if (const auto fixed = std::ranges::find_if(all, stretto::detail::is_quantized);
      enabled && fixed != all.end())
    fail<DTypeError>(
        "requires_grad_: '{}' is quantised, so it can't train. Use LoRA, or load it without "
        "quantize.",
        fixed->path());
  for (const Parameter& parameter : all) parameter.requires_grad_(enabled);
}

Module Module::to(DType dtype) const {
  if (!is_floating(dtype))
    fail<DTypeError>("Module::to: parameters must stay floating; got {}.", dtype);
  for (const auto& [path, module] : named_modules()) {
    const Members members = members_of(module);
    for (const auto& [name, parameter] : members.parameters) {
      if (is_floating(parameter->dtype())) parameter->set_data(parameter->detach().to(dtype));
    }
    for (const auto& [name, buffer] : members.buffers) {
      if (is_floating(buffer->dtype())) buffer->set_data(buffer->to(dtype));
    }
  }
  return *this;
}

Module Module::to(Device device) const {
  const auto move = [&](const Tensor& values) {
    if (values.device() != device) values.set_data(values.detach().to(device));
  };
  for (const auto& [path, module] : named_modules()) {
    const Members members = members_of(module);
    for (const auto& [name, parameter] : members.parameters) move(*parameter);
    for (const auto& [name, buffer] : members.buffers) move(*buffer);
  }
  return *this;
}

struct Module::Copies {
  std::map<const Layer*, Module> modules;
  std::map<const void*, Parameter> parameters;
};

Module Module::clone() const {
  Copies copies;
  return clone(copies);
}

Module Module::clone(Copies& copies) const {
  Module& copy = copies.modules[&layer()];
  if (copy.defined()) return copy;
  copy = *this;
  copy.layer_ = copy_(*layer_);
  const Members members = members_of(copy);
  for (const auto& [name, child] : members.children) *child = child->clone(copies);
  for (const auto& [name, buffer] : members.buffers) *buffer = buffer->clone();
  for (const auto& [name, parameter] : members.parameters) {
    Parameter& twin = copies.parameters[&parameter->impl()];
    if (!twin.defined()) {  // it starts empty, since a quantised one may never require a gradient
      twin = Parameter(empty({0}));
      twin.requires_grad_(parameter->requires_grad()).set_data(parameter->detach().clone());
    }
    *parameter = twin;
  }
  return copy;
}

void detail::initialize_layer(const std::string& path, const Module& part, std::uint64_t seed) {
  const Override random(scope().random,
                        {.seed = mix_key(seed, "initialize"), .site = mix_key(0, path)});
  part.layer().reset_parameters();
}

Module initialize(const Module& module, std::uint64_t seed) {
  const std::vector<Parameter> parameters = module.parameters();
  const auto writes_of = [](const Parameter& parameter) {
    return std::pair(parameter.impl().storage, parameter.impl().storage->version.load());
  };
  std::vector<decltype(writes_of({}))> before;
  std::ranges::transform(parameters, std::back_inserter(before), writes_of);
  for (const auto& [path, part] : module.named_modules())
    detail::initialize_layer(path, part, seed);
  // A constant, such as a bias of zeros, is the same for every seed anyway.
  std::vector<std::string> skipped;
  for (std::size_t i = 0; i < parameters.size() && !scope().skips_initialisers; ++i) {
    const Tensor values = parameters[i].detach();
    if (writes_of(parameters[i]) == before[i] && parameters[i].requires_grad() &&
        values.numel() > 1 && values.min().item() != values.max().item())
      skipped.push_back(parameters[i].path());
  }
  if (!skipped.empty())
    notify(
        formatted("initialize left these as they were, so the seed doesn't decide them: {}. Draw "
                  "them in their layer's reset_parameters.",
                  some_of(skipped)));
  return module;
}

std::string to_string(const Module& module) { return tree_text(module, ""); }
std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << to_string(module);
}

}  // namespace stretto::nn
