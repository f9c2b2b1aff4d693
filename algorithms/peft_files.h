// What PEFT's folders hold, for those who need to know before a model is built.
#pragma once

#include <optional>

#include "stretto/algorithms/lora.h"

namespace stretto::detail {

struct AdapterConfig {
  LoraOptions lora;          // without its patterns, since the weights' names tell those exactly
  std::string base_model;    // with any "@revision"
  bool unties_head = false;  // whether PEFT trained a copy of a tied embedding, apart from the head
};

// Throws, naming it, for an option that Stretto lacks.
AdapterConfig read_adapter_config(const std::string& folder);
// Mapped, and under a model's own names.
NamedTensors read_adapter_weights(const std::string& folder);

// The options with which LoRA was applied to the whole of this model, if it was.
std::optional<LoraOptions> applied_lora(const nn::Module& model);

}  // namespace stretto::detail
