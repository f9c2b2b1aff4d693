// What a run learned from its data, without which its weights mean nothing. It travels in the
// metadata of their files.
#pragma once

#include "stretto/tensor/safetensors.h"
#include "stretto/trainer/state.h"

namespace stretto::detail {

constexpr const char* kPreprocessingFile = "preprocessing.json";

struct Learned {
  std::vector<std::string> class_names;
  std::string preprocessing;  // a TableEncoder's JSON, if it was trained on a table
};

void record_learned(const State& state, Metadata& metadata);
// Files of earlier releases have none of it, so there it comes from the run's folder around `path`.
Learned learned_in(const Metadata& metadata, const std::string& path);
// `path` is a run's folder or one of its files of weights.
Learned learned_with(const std::string& path);
// The run's folder that `path` is or lies in, or else "".
std::string run_folder_around(const std::string& path);

}  // namespace stretto::detail
