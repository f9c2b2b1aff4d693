// A run's folder, which is the built-in Checkpointer. docs/formats.md describes what is in it.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Version 2 leaves out a base model's weights. A whole run is still written as version 1.
constexpr int kRunFormatVersion = 2;
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kBestWeightsFile = "best.safetensors";  // only until the run has finished
constexpr const char* kDescriptionFile = "run.json";
constexpr const char* kCheckpointsFolder = "checkpoints";
// Where a run that is overwritten stays until the new one has finished.
constexpr const char* kReplacedFolder = "replaced-run";

// Claims `save_folder`, and returns what writes it. Throws if another run is writing there, or if
// an earlier one would be lost. Nothing in the folder changes until a batch has succeeded.
Handle<Checkpointer> claim_run_folder(const TrainerOptions& options);

// The weights that are evaluated, with all that a file of them records.
void save_run_weights(const State& state, const std::string& path, Metadata metadata = {});

// What a finished run's folder says about its model.
struct SavedRun {
  Shape input_shape;  // of one sample
  std::vector<std::string> class_names;
  NamedTensors weights;  // mapped
  Metadata metadata;
};

// Throws FileError if the folder holds no finished run, or one from a later version of Stretto.
// With `other_weights`, a checkpoint or a snapshot, it needn't have finished.
SavedRun read_run_folder(const std::string& path, const std::string& other_weights = "");

}  // namespace stretto::detail
