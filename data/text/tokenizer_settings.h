// What transformers makes of tokenizer_config.json, beyond what tokenizer.json says.
#pragma once

#include "base/json.h"

namespace stretto::detail {

// Those with a role, in transformers' order, and then the additional ones. Each comes once.
std::vector<std::string> special_tokens_in(const Setting& settings);
// BERT's and GPT-2's classes rebuild some of a tokenizer.json's steps from the settings.
std::string with_class_settings(std::string document, const Json& settings);
// A bare vocabulary is read as BERT's or as GPT-2's. Throws if the settings, or the model's
// config, ask for anything else.
void require_known_class(const Json& settings, const Json& config, bool is_bert);

}  // namespace stretto::detail
