// A run's phases, with what each leaves out filled in from the model. A run without `phases` has
// one that leaves everything out.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

inline std::size_t phase_count(const State& state) {
  return state.phases.empty() ? 1 : state.phases.size();
}

// "lr/generator", or just "lr" for a phase without a name.
inline std::string key_for_phase(const std::string& key, const std::string& phase) {
  return phase.empty() ? key : key + "/" + phase;
}

// One phase. It reads the State at every call, since callbacks may change the model and phases.
class PhaseView {
 public:
  PhaseView(const State& state, std::size_t index) : state_(state), index_(index) {}

  const Phase& given() const;
  const std::vector<LossTerm>& terms() const;
  bool logs_terms() const { return !terms().front().name.empty(); }
  bool uses_model_loss() const;
  // The model's metrics see the last phase's main output.
  bool is_last() const { return index_ + 1 == phase_count(state_); }
  // "train/loss/PHASE/TERM", without the names that are empty.
  std::string loss_key(const std::string& prefix, const std::string& term = "") const;

  // Fills `state.outputs` and `state.named_outputs`. `model_forward` is the default.
  void forward(State& state, const decltype(Model::forward)& model_forward) const;
  // Each term's sum over `state.batch`, and a term's count.
  std::vector<Tensor> loss_sums() const;
  int64_t loss_count(std::size_t term) const;

 private:
  const State& state_;
  std::size_t index_;
};

// While it lives, the State names the phase, and random numbers are the phase's own.
class PhaseScope {
 public:
  PhaseScope(State& state, const PhaseView& phase);

 private:
  Override<std::string> name_;
  Override<std::uint64_t> seed_;
};

// While it lives, `state.optimizer` is the phase's, and all other parameters are frozen. A run
// without `phases` freezes nothing: parameters outside its optimizer get gradients too.
class OptimizerScope {
 public:
  OptimizerScope(State& state, const PhaseView& phase);
  OptimizerScope(const OptimizerScope&) = delete;
  OptimizerScope& operator=(const OptimizerScope&) = delete;
  ~OptimizerScope();

 private:
  std::optional<Override<optim::Optimizer>> optimizer_;
  std::vector<Parameter> frozen_;
};

// In the same order on every rank.
std::vector<Parameter> parameters_of(const optim::Optimizer& optimizer);

// Throws if the phases are incomplete or ambiguous, or leave one of the model's settings unused.
void check_phases(const State& state);
// Throws unless every phase has an optimizer, and every optimizer a phase.
void check_optimizers(const State& state);

}  // namespace stretto::detail
