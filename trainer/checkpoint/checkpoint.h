// A checkpoint is one safetensors file, with all that isn't a tensor as JSON in its metadata.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Version 2 leaves out a base model's weights. A whole checkpoint is still written as version 1.
constexpr int kCheckpointFormatVersion = 2;

enum class Restore : std::uint8_t {
  weights,       // also from a plain file of weights
  run,           // all that decides the next steps
  run_and_logs,  // and how far the loggers had got
};

void save_checkpoint(const State& state, const std::string& path, bool weights_only);
// `path` may also be a run's folder.
void load_checkpoint(State& state, const std::string& path, Restore restore);
// The same two in memory.
std::string encode_checkpoint(const State& state, bool weights_only);
// `source` names the bytes in errors.
void decode_checkpoint(State& state, std::string_view bytes, const char* source, Restore restore);

// `path` itself, or the file that a run's folder stands for.
std::string file_to_load(const std::string& path, Restore restore);
// From a file of weights or a checkpoint, with EMA's average if it has one. They stay mapped.
NamedTensors weights_to_evaluate(const std::string& path, Metadata& metadata);

// Optimizer state that another rank holds, and the same under the keys that a checkpoint gives it.
using OptimizerBuffers = std::map<const optim::ParameterState*, NamedTensors>;
NamedTensors under_checkpoint_keys(const State& state, const OptimizerBuffers& buffers);

// Where a run keeps the checkpoint of this moment.
std::string checkpoint_path(const std::string& run_folder, const Timestamp& timestamp);
// The paths of a run's checkpoints, the oldest first.
std::vector<std::string> list_checkpoints(const std::string& run_folder);

}  // namespace stretto::detail
