// What LoRA's default patterns mean for a model whose layers have other names than BERT's.
#pragma once

#include <algorithm>

#include "stretto/algorithms/lora.h"
#include "stretto/nn/encoder.h"

namespace stretto::detail {

// Patterns that the user has changed stay as they are. A surgery's record doesn't keep their order.
inline LoraOptions with_model_defaults(LoraOptions o, const nn::Module& model) {
  const LoraOptions usual;
  if (std::ranges::is_permutation(o.target_modules, usual.target_modules)) {
    for (const auto& [path, part] : model.named_modules()) {
      const auto* block = part.as<nn::TransformerBlock>();
      if (block == nullptr) continue;
      for (const std::string& name :
           {block->names().qkv, block->names().query, block->names().value})
        o.target_modules.push_back(path.empty() ? name : path + "." + name);
    }
    const auto family = models::origin_of(model).family;
    if (family && !family->lora_targets.empty()) o.target_modules = family->lora_targets;
  }
  // Every layer of a new head is untrained, and not only the last.
  const auto* classifier = model.as<models::TextClassifier>();
  if (classifier != nullptr &&
      std::ranges::is_permutation(o.modules_to_save, usual.modules_to_save)) {
    for (const models::NamedModule& layer : classifier->head)
      o.modules_to_save.push_back(layer.name);
  }
  return o;
}

}  // namespace stretto::detail
