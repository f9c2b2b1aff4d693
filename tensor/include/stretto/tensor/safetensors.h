#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// The free-form strings that a safetensors file can carry.
using Metadata = std::map<std::string, std::string>;

/// Writes the tensors in row-major order. The file appears whole or not at all.
void save_safetensors(const std::string& path, const NamedTensors& tensors,
                      const Metadata& metadata = {});

/// Reads every tensor, and the metadata if asked. Throws FileError if the file is cut or malformed,
/// or has a run's checksum that doesn't match. Saving with its metadata renews the checksum.
NamedTensors load_safetensors(const std::string& path, Metadata* metadata = nullptr);

/// The same, but the tensors stay in a mapping of the file, outside the allocator and its limit.
/// The system reads their pages as they are used, and may drop them again. Changes to the tensors
/// never reach the file, which must not be cut short while they live.
NamedTensors map_safetensors(const std::string& path, Metadata* metadata = nullptr);

/// A file's bytes, in memory.
std::string encode_safetensors(const NamedTensors& tensors, const Metadata& metadata = {});
/// The tensors in such bytes.
NamedTensors decode_safetensors(std::string_view bytes, Metadata* metadata = nullptr);

}  // namespace stretto
