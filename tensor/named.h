#pragma once

#include "base/format.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail {

inline const Tensor& tensor_named(const NamedTensors& batch, const std::string& name) {
  if (const auto found = batch.find(name); found != batch.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [known, values] : batch) names.push_back("'" + known + "'");
  fail<ValueError>("the batch has no tensor named '{}'; it has {}.", name,
                   names.empty() ? "none" : join(names));
}

}  // namespace stretto::detail
