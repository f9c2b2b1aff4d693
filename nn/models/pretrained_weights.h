// `from_pretrained` for weights that are not simply a folder's files.
#pragma once

#include "stretto/nn/pretrained.h"
#include "stretto/tensor/safetensors.h"

namespace stretto::models::detail {

struct WeightSource {
  std::string name;                                      // for errors
  std::function<NamedTensors(Metadata& metadata)> read;  // the model may keep these tensors
};

nn::Module from_weights(const std::function<nn::Module()>& make, const WeightSource& source,
                        const PretrainedOptions& options);

}  // namespace stretto::models::detail
