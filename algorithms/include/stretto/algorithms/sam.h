#pragma once

#include "stretto/optim/optimizers.h"
#include "stretto/trainer/state.h"

namespace stretto::algorithms {

/// Sharpness-aware minimisation (Foret et al. 2021): wraps each optimizer in `optim::SAM`.
class SAM final : public Algorithm {
 public:
  explicit SAM(const optim::SamOptions& options = {}) : options_(options) {}

  void on(Event event, State& state) override {
    if (event != Event::after_load) return;
    if (state.optimizer.defined()) state.optimizer = optim::SAM(state.optimizer, options_);
    for (Phase& phase : state.phases) {
      if (phase.optimizer.defined()) phase.optimizer = optim::SAM(phase.optimizer, options_);
    }
  }

 private:
  optim::SamOptions options_;
};

}  // namespace stretto::algorithms
