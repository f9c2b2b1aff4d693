#include "trainer/loop/phases.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/random.h"
#include "trainer/loop/sanity.h"
#include "trainer/parallel/team.h"

namespace stretto {
namespace detail {
namespace {

std::string title_of(const Phase& phase) {
  return phase.name.empty() ? "the phase" : formatted("the phase '{}'", phase.name);
}

std::string title_of(const LossTerm& term) {
  if (!term.sum) return "the model's loss";
  return term.name.empty() ? "the loss term" : formatted("the loss term '{}'", term.name);
}

std::string output_names(const NamedTensors& outputs) {
  std::vector<std::string> names;
  for (const auto& [name, values] : outputs) names.push_back(name);
  return names.empty() ? "none" : join(names);
}

// The names become keys in logs and checkpoints.
template <class Item>
void check_distinct_names(const std::vector<Item>& items, const char* what) {
  std::set<std::string> names;
  for (const Item& item : items) {
    if (items.size() > 1 && (item.name.empty() || !names.insert(item.name).second))
      fail<ValueError>("several {} each need a name of their own; got '{}'.", what, item.name);
    if (item.name.find('/') != std::string::npos)
      fail<ValueError>("the names of {} can't contain '/'; got '{}'.", what, item.name);
  }
}

// `cross_entropy` and its kin give the mean by default, which the Trainer would divide again.
Tensor model_loss_sum(const PhaseView& phase, std::size_t term, const State& state) {
  constexpr int kMostProbes = 8;
  Team& team = *state.team;
  Tensor loss = state.model.loss(state.outputs, state.loss_targets, state.batch);
  if (!team.loss_is_a_mean && loss.numel() == 1 && team.loss_probes++ < kMostProbes) {
    team.loss_is_a_mean = loss_is_a_mean(state, loss);
    if (team.loss_is_a_mean == true)
      notify(
          "The model's loss gives the mean of its terms, so it is multiplied by their count. To "
          "give "
          "the sum yourself, pass Reduction::sum.");
  }
  return team.loss_is_a_mean == true ? loss * phase.loss_count(term) : loss;
}

}  // namespace

const Phase& PhaseView::given() const {
  static const Phase all_defaults;
  return state_.phases.empty() ? all_defaults : state_.phases.at(index_);
}

const std::vector<LossTerm>& PhaseView::terms() const {
  static const std::vector<LossTerm> model_loss(1);
  return given().losses.empty() ? model_loss : given().losses;
}

bool PhaseView::uses_model_loss() const {
  return std::any_of(terms().begin(), terms().end(),
                     [](const LossTerm& term) { return !term.sum; });
}

std::string PhaseView::loss_key(const std::string& prefix, const std::string& term) const {
  const std::string key = key_for_phase(prefix + "/loss", given().name);
  return term.empty() ? key : key + "/" + term;
}

void PhaseView::forward(State& state, const decltype(Model::forward)& model_forward) const {
  const Override precision(scope().precision, state.precision);
  state.named_outputs.clear();
  if (!given().forward) {
    state.outputs = model_forward(state.model.module, state.batch);
    return;
  }
  state.named_outputs = given().forward(state.model.module, state.batch);
  const auto main = state.named_outputs.extract(kMainOutput);
  state.outputs = main ? main.mapped() : Tensor();
  if (!main && (uses_model_loss() || (is_last() && !state.model.metrics.empty())))
    fail<ValueError>("the model's loss and metrics need an output named '{}', but {} gives: {}.",
                     kMainOutput, title_of(given()), output_names(state.named_outputs));
}

std::vector<Tensor> PhaseView::loss_sums() const {
  const Override precision(scope().precision, state_.precision);
  const auto own_sum = [&](const LossTerm& term) {
    NamedTensors outputs = state_.named_outputs;
    if (state_.outputs.defined()) outputs[kMainOutput] = state_.outputs;
    try {
      return term.sum(outputs, state_.loss_targets, state_.batch);
    } catch (const std::out_of_range& error) {  // `outputs.at` doesn't say which name it missed
      fail<ValueError>("{} asked for something missing ({}). The outputs of {} are: {}.",
                       title_of(term), error.what(), title_of(given()), output_names(outputs));
    }
  };
  std::vector<Tensor> sums;
  for (const LossTerm& term : terms()) {
    const Tensor sum = term.sum ? own_sum(term) : model_loss_sum(*this, sums.size(), state_);
    if (sum.numel() != 1)
      fail<ShapeError>("{} must be one number, the sum of its terms; got shape {}.", title_of(term),
                       sum.shape());
    sums.push_back(sum.dim() == 0 ? sum : sum.reshape({}));
  }
  return sums;
}

int64_t PhaseView::loss_count(std::size_t term) const {
  const LossTerm& own = terms().at(term);
  if (own.count) return own.count(state_.batch);
  if (!own.sum && state_.model.loss_count) return state_.model.loss_count(state_.batch);
  return state_.batch_rules.count_samples(state_.batch);
}

// Mixing in an empty name leaves the seed as it is.
PhaseScope::PhaseScope(State& state, const PhaseView& phase)
    : name_(state.phase, phase.given().name),
      seed_(scope().random.seed, mix_key(scope().random.seed, phase.given().name)) {}

OptimizerScope::OptimizerScope(State& state, const PhaseView& phase) {
  if (state.phases.empty()) return;
  std::vector<Parameter> all = state.model.module.parameters();
  for (const auto& [name, optimizer] : state.optimizers()) {
    for (const Parameter& parameter : parameters_of(optimizer)) all.push_back(parameter);
  }
  if (phase.given().optimizer.defined())
    optimizer_.emplace(state.optimizer, phase.given().optimizer);
  std::set<const void*> trained;
  for (const Parameter& parameter : parameters_of(state.optimizer)) {
    if (parameter.requires_grad()) trained.insert(&parameter.impl());
  }
  if (trained.empty())
    fail<ValueError>("{} has nothing to train: all of its optimizer's parameters are frozen.",
                     title_of(phase.given()));
  for (const Parameter& parameter : all) {
    if (parameter.requires_grad() && !trained.contains(&parameter.impl()))
      frozen_.emplace_back(parameter).requires_grad_(false);
  }
}

OptimizerScope::~OptimizerScope() {
  for (const Parameter& parameter : frozen_) parameter.requires_grad_(true);
}

std::vector<Parameter> parameters_of(const optim::Optimizer& optimizer) {
  std::vector<Parameter> parameters;
  for (const optim::ParameterGroup& group : optimizer.groups()) {
    for (const optim::ParameterState& part : group.states) parameters.push_back(part.parameter);
  }
  return parameters;
}

void check_phases(const State& state) {
  check_distinct_names(state.phases, "phases");
  bool uses_model_loss = false;
  for (std::size_t i = 0; i < phase_count(state); ++i) {
    const PhaseView phase(state, i);
    uses_model_loss |= phase.uses_model_loss();
    check_distinct_names(phase.terms(), "loss terms");
    for (const LossTerm& term : phase.terms()) {
      if (!std::isfinite(term.weight))
        fail<ValueError>("the weight of {} must be finite; got {}.", title_of(term), term.weight);
    }
  }
  if (!state.model.module.defined() || (uses_model_loss && !state.model.loss))
    fail<ValueError>(
        "the Trainer's model needs a module and a loss. Wrap a module in classifier() or "
        "regressor(), or give each of the `phases` its own losses.");
  if (!uses_model_loss &&
      (state.model.loss || state.model.loss_count || !state.model.loss_metrics.empty()))
    fail<ValueError>(
        "no phase uses the model's `loss`, `loss_count` or `loss_metrics`. Leave them out, or add "
        "a LossTerm without a `sum`, which stands for them.");
}

void check_optimizers(const State& state) {
  if (state.phases.empty() && !state.optimizer.defined())
    fail<ValueError>(
        "a Trainer that was made without a `train` loader needs an `optimizer` to train.");
  bool is_used = state.phases.empty();
  for (const Phase& phase : state.phases) {
    if (phase.optimizer.defined()) continue;
    is_used = true;
    if (!state.optimizer.defined())
      fail<ValueError>("{} needs an optimizer: its own, or the Trainer's.", title_of(phase));
  }
  if (state.optimizer.defined() && !is_used)
    fail<ValueError>("every phase has its own optimizer, so leave out the Trainer's `optimizer`.");
}

}  // namespace detail

std::map<std::string, optim::Optimizer> State::optimizers() const {
  std::map<std::string, optim::Optimizer> all;
  if (optimizer.defined()) all[""] = optimizer;
  for (const Phase& each : phases) {
    if (!each.optimizer.defined()) continue;
    if (each.name == phase) all.erase("");  // `optimizer` is this one while its phase runs
    all[each.name] = each.optimizer;
  }
  return all;
}

}  // namespace stretto
