// Fine-tuning only the later blocks of a text model (Lee et al., 2019).
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

namespace detail {
class BlockCache;
}

/// The settings of `FreezeBlocks`.
struct FreezeBlocksOptions {
  double share = 0.5;  ///< Of the blocks, from the first and rounded down, that don't train.
  /// The most MiB of an encoder's frozen outputs to keep for later epochs. Under a memory limit, it
  /// keeps no more than a quarter of that.
  int64_t cache_mb = 512;
};
void fields(FreezeBlocksOptions& o, Fields& list);

namespace functional {

/// Freezes the embeddings and that share of the blocks of the model's `models::Encoder` or
/// `models::CausalLM`, and puts them in evaluation mode. Returns how many blocks that is.
int64_t freeze_blocks(const nn::Module& model, double share = 0.5);

}  // namespace functional

namespace algorithms {

/// Freezes them as training starts. Checkpoints hold the cache until the run's last batch, since a
/// text's rounding can depend on the batch that it was computed in.
class FreezeBlocks final : public Algorithm {
 public:
  explicit FreezeBlocks(const FreezeBlocksOptions& options = {});
  void on(Event event, State& state) override;
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

 private:
  FreezeBlocksOptions options_;
  std::shared_ptr<stretto::detail::BlockCache> cache_;
};

}  // namespace algorithms
}  // namespace stretto
