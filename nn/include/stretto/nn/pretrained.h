// Weights in the folders that Hugging Face's libraries read and write.
#pragma once

#include "stretto/base/quantization.h"
#include "stretto/base/setting.h"
#include "stretto/nn/surgery.h"

namespace stretto::models {

/// Loads what fits from a safetensors file, or a folder's model.safetensors or its shards, of any
/// floating type. A ResNet's names may be timm's, torchvision's or transformers', and an
/// EfficientNet's timm's. Returns, and reports to `scope().log`, which of the model's weights stay
/// new (`missing`) and which of the file's are unused (`unexpected`). A head of another size stays
/// new. The registry replays any surgery that a run recorded.
nn::UnmatchedKeys load_pretrained(const nn::Module& module, const std::string& folder,
                                  const nn::SurgeryRegistry& surgeries = {});

/// How `from_pretrained` loads.
struct PretrainedOptions {
  std::uint64_t seed = 0;   ///< For the layers that the file lacks.
  bool memory_map = false;  ///< Whether weights stay in the file, as with `map_safetensors`.
  nn::SurgeryRegistry surgeries;
  /// Whether the file's weights start frozen, for inference or LoRA. Linear layers and embeddings
  /// then keep a 16-bit type, and still compute in f32.
  bool frozen = false;
  /// Implies `frozen`. Those layers are quantised as `quantize` does it, one at a time.
  Quantization quantize = Quantization::none;
  /// Whether the model may have more tokens than the file. Their rows start as the others' mean.
  bool grows_vocabulary = false;
  bool needs_all_weights = false;  ///< Whether a weight that the file lacks is an error.
};

/// Builds a model with `make`, and loads it as `load_pretrained` does. Weights that the file has
/// are neither initialised first nor held twice.
nn::Module from_pretrained(const std::function<nn::Module()>& make, const std::string& folder,
                           const PretrainedOptions& options = {});

/// Quantises and freezes each Linear and Embedding, in place. Under int4, embeddings and a language
/// model's head get int8. A layer whose input width 32 doesn't divide stays as it is, with a
/// notice.
void quantize(const nn::Module& module, Quantization format);

/// Writes config.json and model.safetensors for transformers. The model must belong to a
/// `ModelFamily`, as a BERT or a GPT-2 does. `source_config` is the config.json that it came from,
/// whose keys are kept where they still hold.
void save_pretrained(const nn::Module& module, const std::string& folder,
                     const std::vector<std::string>& class_names = {},
                     const Setting& source_config = {});

}  // namespace stretto::models
