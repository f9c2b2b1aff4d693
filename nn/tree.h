#pragma once

#include "stretto/nn/module.h"

namespace stretto::nn::detail {

inline Members members_of(const Module& module) {
  Members members;
  module.layer().members(members);
  return members;
}

inline std::string child_path(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

// An uninitialised (meta) model. Its weights are allocated outside any memory limit, and take only
// address space until they are written.
inline Module uninitialized(const std::function<Module()>& make) {
  const Override skip(scope().skips_initialisers, true);
  const Override apart(scope().allocator, Allocator());
  return make();
}

// What `initialize` does for one layer.
void initialize_layer(const std::string& path, const Module& part, std::uint64_t seed);

}  // namespace stretto::nn::detail
