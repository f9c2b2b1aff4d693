// Models from the Hugging Face Hub, through the cache that its own libraries use. These follow
// HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE, and the usual proxy and CA
// variables.
#pragma once

#include <cstdint>
#include <string>

namespace stretto::hub {

/// `preprocessor` is an image model's preprocessor_config.json, and `generation` a language model's
/// generation_config.json, if it has one. `adapter` is all of a PEFT adapter, if the name is one.
/// `pooling` is the files that sentence-transformers adds, if it has them.
enum class Files : std::uint8_t {
  config,
  tokenizer,
  weights,
  preprocessor,
  generation,
  adapter,
  pooling
};

/// A folder that holds these files of a model. A name that is a path here is returned as it is.
/// Any other is "owner/model", with an optional "@revision", and what the cache lacks of it is
/// downloaded. Progress goes to `scope().log`.
std::string fetch(const std::string& name, Files files);

}  // namespace stretto::hub
