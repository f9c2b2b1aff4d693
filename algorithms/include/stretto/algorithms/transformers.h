// Methods for models of text.
#pragma once

#include "stretto/algorithms/surgery.h"

namespace stretto {

/// The settings of `Alibi`.
struct AlibiOptions {
  /// A language model trains on its rows cut into pieces of this share of their length.
  double train_sequence_length_scaling = 0.25;
};
void fields(AlibiOptions& o, Fields& list);

/// The settings of `SeqLengthWarmup`.
struct SeqLengthWarmupOptions {
  double duration = 0.3;  ///< The share of the run after which the length is whole.
  int64_t min_seq_length = 8;
  int64_t max_seq_length = 0;  ///< By default the batch's own.
  int64_t step_size = 8;
  bool truncate =
      true;  ///< If false, rows are cut into more rows, which only a language model can take.
  bool preserve_end_of_sequence = false;  ///< Whether a truncated text keeps its last token.
};
void fields(SeqLengthWarmupOptions& o, Fields& list);

namespace functional {

/// What a score loses for each position of distance, for each head.
std::vector<double> alibi_slopes(int64_t heads);
/// Replaces position embeddings by a penalty on distance.
int64_t apply_alibi(const nn::Module& model, const optim::Optimizer& optimizer = {});
/// Gates the feed-forward net of each `nn::TransformerBlock` that has no gate, except GPT-2's.
int64_t apply_gated_linear_units(const nn::Module& model, const optim::Optimizer& optimizer = {});
/// Makes LayerNorms keep 16 bits under mixed precision.
int64_t apply_low_precision_layernorm(const nn::Module& model,
                                      const optim::Optimizer& optimizer = {});

/// A batch of text whose rows have at most `length` tokens.
Batch set_batch_sequence_length(const Batch& batch, int64_t length, bool truncate = true,
                                bool preserve_end_of_sequence = false);

}  // namespace functional

namespace algorithms {

/// Replaces position embeddings by a penalty on distance in attention, and trains on shorter texts.
class Alibi final : public SurgeryAlgorithm {
 public:
  explicit Alibi(const AlibiOptions& options = {});
  void on(Event event, State& state) override;

 private:
  AlibiOptions options_;
};

/// Gates the feed-forward net of each `nn::TransformerBlock` that has no gate, except GPT-2's.
struct GatedLinearUnits final : SurgeryAlgorithm {
  GatedLinearUnits();
};

/// Under mixed precision, runs LayerNorm in 16 bits too.
struct LowPrecisionLayerNorm final : SurgeryAlgorithm {
  LowPrecisionLayerNorm();
  void on(Event event, State& state) override;
};

/// Starts with short texts, and lets them grow.
class SeqLengthWarmup final : public Algorithm {
 public:
  explicit SeqLengthWarmup(const SeqLengthWarmupOptions& options = {});
  void on(Event event, State& state) override;

 private:
  SeqLengthWarmupOptions options_;
};

}  // namespace algorithms
}  // namespace stretto
