#pragma once

#include "stretto/optim/optimizers.h"
#include "stretto/trainer/state.h"

namespace stretto::algorithms {

/// Sharpness-aware minimisation (Foret et al. 2021): wraps the Trainer's optimizer in `optim::SAM`.
class SAM final : public Algorithm {
 public:
  explicit SAM(const optim::SamOptions& options = {}) : options_(options) {}

  void on(Event event, State& state) override {
    if (event == Event::after_load && state.optimizer.defined())
      state.optimizer = optim::SAM(state.optimizer, options_);
  }

 private:
  optim::SamOptions options_;
};

}  // namespace stretto::algorithms
