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

}  // namespace stretto::nn::detail
