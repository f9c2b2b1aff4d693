// What training on conversations shares with generation.
#pragma once

#include "stretto/data/chat.h"
#include "stretto/recipe/catalogue.h"
#include "stretto/text_generator.h"

namespace stretto::recipe {

// The Jinja that `source` is, or that it names: a file, or a model that has a template.
std::string load_chat_template(const Catalogue& catalogue, const std::string& source);

constexpr const char* kGenerationFile = "generation_config.json";

// The contents of a model's generation_config.json, or nothing if it has none.
std::string read_generation_config(const std::string& model);
// The caller's choices, and else the file's. Its settings that aren't applied go to the log.
models::GenerateOptions generation_options(const std::string& config,
                                           const TextGeneratorOptions& chosen);

// In the config.json of a model that Stretto has trained from scratch: its longest text.
constexpr const char* kTrainedLengthKey = "trained_context_length";
inline std::optional<int64_t> trained_length_in(const std::string& json) {
  const Setting config = parse_json_setting(json);
  const Setting* length = config.find(kTrainedLengthKey);
  return length != nullptr ? std::optional(length->integer(1)) : std::nullopt;
}

}  // namespace stretto::recipe
