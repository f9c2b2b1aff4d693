// Checks that stop a run which would end wrong, or warn of one that may.
#pragma once

#include "trainer/loop/phases.h"

namespace stretto::detail {

// Warns of parameters that `state.loss` depends on, but that neither the model nor an optimizer
// has. Throws if the optimizer is another model's. The loss must still have its tape.
void check_what_trains(const State& state);

// Whether the model's loss gives the mean of its terms, and not their sum, going by the two halves
// of the present microbatch. Nothing if these can't tell.
std::optional<bool> loss_is_a_mean(const State& state, const Tensor& loss);

// Both throw once training has diverged. The first is for before an update, at a loss that isn't
// finite.
void require_finite_gradients(const State& state);
void require_finite_weights(const State& state);

}  // namespace stretto::detail
