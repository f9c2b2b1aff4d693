// Batch norm's running statistics, computed again for the weights as they now are.
#pragma once

#include "stretto/nn/layers.h"
#include "stretto/trainer/state.h"

namespace stretto::detail {

// Those whose statistics training would change.
std::vector<nn::BatchNorm*> learning_norms(const nn::Module& model);

// Sets their statistics to the plain mean over the first batches of one epoch of the training data.
void average_statistics(const State& state, const std::vector<nn::BatchNorm*>& norms, int64_t epoch,
                        int64_t batches);

}  // namespace stretto::detail
