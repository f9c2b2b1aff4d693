// Low-rank adaptation (Hu et al., 2021): fine-tuning that trains few weights. The names are PEFT's.
#pragma once

#include "stretto/algorithms/surgery.h"

namespace stretto {

/// Where adapters go, and how large they are. Patterns are as for `optim::named`.
struct LoraOptions {
  int64_t rank = 8;
  double alpha = 16;   ///< An adapter's output is multiplied by alpha / rank.
  double dropout = 0;  ///< On its input.
  /// The linear layers that get one. The default also stands for the query and value projections of
  /// any `nn::TransformerBlock`, or for the `lora_targets` of the model's family if it has some.
  /// "all-linear" is every one but a language model's head and the `modules_to_save`.
  std::vector<std::string> target_modules = {"*.query", "*.value", "*.c_attn"};
  /// The layers that go on training whole, such as a new head. The default also stands for the
  /// whole head of a `models::TextClassifier`.
  std::vector<std::string> modules_to_save = {"classifier", "fc"};
};
void fields(LoraOptions& o, Fields& list);

namespace functional {

/// Adds adapters that start at zero, and freezes the rest. Throws if no layer is a target.
int64_t apply_lora(const nn::Module& model, const LoraOptions& options = {},
                   const optim::Optimizer& optimizer = {});
/// Adds each adapter to its weight and removes it, and returns how many there were. Nothing thaws.
/// Those weights become f32 if they were held in fewer bits, and so does every quantised one.
int64_t merge_lora(const nn::Module& model);

}  // namespace functional

namespace algorithms {

/// Applies LoRA once the Trainer has loaded any weights.
struct Lora final : SurgeryAlgorithm {
  explicit Lora(const LoraOptions& options = {});
};

}  // namespace algorithms
}  // namespace stretto
