// The names under which a model's folder holds its weights.
#pragma once

#include <string>
#include <vector>

#include "stretto/tensor/safetensors.h"

namespace stretto::detail {

constexpr const char* kWholeWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
// In the metadata of a file that leaves out its base model's frozen weights.
constexpr const char* kBaseNameKey = "stretto_base_name";
constexpr const char* kBaseRevisionKey = "stretto_base_revision";
constexpr const char* kBaseDigestKey = "stretto_base_digest";
constexpr const char* kPickleAdvice =
    "Stretto can't read pytorch_model.bin, which is a Python pickle. Convert it once: load the "
    "model with transformers, call save_pretrained(FOLDER) on it and on its tokenizer, and name "
    "that folder.";

// The files that an index names, each once.
std::vector<std::string> shard_names(const std::string& index_path);
// A folder's one file, or its shards, or a file itself. Throws FileError, with advice, if none.
std::vector<std::string> weight_paths(const std::string& folder);

// A file that is saved with this metadata gets a checksum, which every reader then verifies.
void request_checksum(Metadata& metadata);

// What a safetensors file's header says. Its values are neither read nor verified.
struct FileIndex {
  Metadata metadata;
  std::map<std::string, Shape> shapes;
};
FileIndex read_index(const std::string& path);
Metadata metadata_in_bytes(std::string_view bytes);

}  // namespace stretto::detail
