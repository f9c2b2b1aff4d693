// The names under which a model's folder holds its weights.
#pragma once

#include <string>
#include <vector>

namespace stretto::detail {

constexpr const char* kWholeWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr const char* kPickleAdvice =
    "Stretto can't read pytorch_model.bin, which is a Python pickle. Convert it once: load the "
    "model with transformers, call save_pretrained(FOLDER) on it and on its tokenizer, and name "
    "that folder.";

// The files that an index names, each once.
std::vector<std::string> shard_names(const std::string& index_path);
// The one file, or the shards. Throws FileError, with advice, if the folder has neither.
std::vector<std::string> weight_files(const std::string& folder);

}  // namespace stretto::detail
