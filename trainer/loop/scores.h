// Adds up one phase's losses and the model's metrics over microbatches and ranks.
#pragma once

#include <span>

#include "stretto/autograd/ops.h"
#include "trainer/loop/phases.h"

namespace stretto::detail {

// The outputs and the batch that metrics and `predict` see.
inline std::pair<Tensor, Batch> scored(const State& state) {
  return state.model.scored ? state.model.scored(state.outputs, state.batch)
                            : std::pair(state.outputs, state.batch);
}

class Scores {
 public:
  // `add` will be given `loss_count` losses each time.
  Scores(const State& state, const PhaseView& phase, std::size_t loss_count)
      : state_(state), phase_(phase), totals_(loss_count) {
    for (Tensor& total : totals_) total = zeros({}, DType::f64);
    for (const Handle<Metric>& metric : metrics()) metric->reset();
  }

  void add(const std::vector<Tensor>& losses) {
    const auto guard = no_grad();
    for (std::size_t i = 0; i < totals_.size(); ++i) totals_[i] = totals_[i] + losses.at(i);
    if (metrics().empty()) return;
    const auto [outputs, batch] = scored(state_);
    for (const Handle<Metric>& metric : metrics()) metric->update(outputs, batch);
  }

  void merge_peers() {
    if (state_.peers.size() == 1) return;
    for (Tensor& total : totals_) state_.peers.all_reduce(total = total.to(Device::cpu()));
    for (const Handle<Metric>& metric : metrics()) metric->merge(state_.peers);
  }

  const std::vector<Tensor>& totals() const { return totals_; }

  // Returns the earlier phases' scores with this one's added. "PREFIX/loss" is the sum over phases.
  Scalars named(const std::string& prefix, double loss, const std::vector<double>& term_means,
                Scalars scores) const {
    scores[prefix + "/loss"] += loss;
    if (!phase_.given().name.empty()) scores[phase_.loss_key(prefix)] = loss;
    for (std::size_t i = 0; phase_.logs_terms() && i < term_means.size(); ++i)
      scores[phase_.loss_key(prefix, phase_.terms().at(i).name)] = term_means[i];
    // Perplexity and its kin follow from the model's own loss, without any other term or weight.
    for (std::size_t i = 0; i < phase_.terms().size(); ++i) {
      const LossTerm& term = phase_.terms()[i];
      if (term.sum) continue;
      const double mean = phase_.logs_terms() ? term_means.at(i) : loss / term.weight;
      for (const auto& [name, of_loss] : state_.model.loss_metrics)
        scores[prefix + "/" + name] = of_loss(mean);
    }
    for (const Handle<Metric>& metric : metrics())
      scores[prefix + "/" + metric->name()] = metric->compute();
    return scores;
  }

 private:
  std::span<const Handle<Metric>> metrics() const {
    return {state_.model.metrics.data(), phase_.is_last() ? state_.model.metrics.size() : 0};
  }

  const State& state_;
  PhaseView phase_;
  std::vector<Tensor> totals_;
};

}  // namespace stretto::detail
