// Methods that change a model's layers. Each `functional::apply_` function returns how many layers
// it changed, warns through `scope().log` if that is none, and updates the optimizer, if given one.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::algorithms {

/// Operates once the Trainer has loaded any weights, unless their checkpoint brought the same
/// surgery.
class SurgeryAlgorithm : public Algorithm {
 public:
  using Operation = std::function<void(const nn::Module&, const optim::Optimizer&)>;

  /// Of several, the one with the lowest `turn` operates first.
  SurgeryAlgorithm(nn::Surgery surgery, Operation operation, nn::SurgeryReplay replay, int turn)
      : surgery_(std::move(surgery)),
        operation_(std::move(operation)),
        replay_(std::move(replay)),
        turn_(turn) {}

  void on(Event event, State& state) override;
  int place() const override { return -turn_; }  // the order is reversed at `after_load`
  /// Lets the registry replay this surgery.
  void add_to(nn::SurgeryRegistry& registry) const { registry.emplace(surgery_.name, replay_); }

 private:
  nn::Surgery surgery_;
  Operation operation_;
  nn::SurgeryReplay replay_;
  int turn_;
};

/// All of the library's, for `TrainerOptions::surgeries` and `nn::replay_surgery`.
nn::SurgeryRegistry builtin_surgeries();

}  // namespace stretto::algorithms
