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

// A model whose weights are not drawn, in memory outside any limit. Untouched, that is only
// addresses.
inline Module outline(const std::function<Module()>& make) {
  const Override undrawn(scope().skips_initialisers, true);
  const Override apart(scope().allocator, Allocator());
  return make();
}

// What `initialize` does for one layer.
void draw_parameters(const std::string& path, const Module& part, std::uint64_t seed);

}  // namespace stretto::nn::detail
