// The built-in implementations of TrainingStrategy.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// This rank's side of the strategy that `options.strategy` names.
Handle<TrainingStrategy> builtin_strategy(const parallel::Options& options,
                                          const parallel::World& trainers);
// For the last rank under `EvalMode::rank`, whichever strategy the others follow.
Handle<TrainingStrategy> evaluating_strategy();

}  // namespace stretto::detail
