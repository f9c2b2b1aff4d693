#include "trainer/parallel/shards.h"

#include <algorithm>

#include "optim/slow_weights.h"
#include "trainer/parallel/ranks.h"

namespace stretto::detail {
namespace {

template <class Visit>
void for_each_dense_state(const optim::Optimizer& optimizer, Visit visit) {
  for (optim::ParameterGroup& group : optimizer.groups()) {
    for (optim::ParameterState& state : group.states) {
      if (!group.rule->sparse) visit(state);
    }
  }
}

}  // namespace

Shards::Shards(const optim::Optimizer& optimizer, const parallel::World& peers)
    : optimizer_(optimizer), peers_(peers) {
  for_each_dense_state(optimizer, [&](const optim::ParameterState& state) {
    parameters_.push_back(state.parameter);
  });
  std::stable_sort(parameters_.begin(), parameters_.end(),
                   [](const Parameter& a, const Parameter& b) { return a.numel() > b.numel(); });
  std::vector<int64_t> loads(peers.size());
  for (const Parameter& parameter : parameters_) {
    const auto lightest = std::min_element(loads.begin(), loads.end());
    *lightest += parameter.numel();
    owners_[&parameter.impl()] = static_cast<int>(lightest - loads.begin());
  }
  const auto owns = [this](const Parameter& parameter) {
    const auto owner = owners_.find(&parameter.impl());
    return owner == owners_.end() || owner->second == peers_.rank();
  };
  for_each_dense_state(optimizer, [&](optim::ParameterState& state) {
    if (!owns(state.parameter))
      std::erase_if(state.buffers,
                    [](const auto& buffer) { return buffer.first != optim::detail::kSlowWeights; });
  });
  optimizer.share_out(owns, [this] { exchange(); });
}

void Shards::exchange() const {
  std::vector<Pending> pending;
  for (const Parameter& parameter : parameters_) {
    if (parameter.grad_values().defined())
      pending.push_back(
          peers_.ranks()->start_broadcast(parameter.detach(), owners_.at(&parameter.impl())));
  }
  peers_.ranks()->wait_for_all(pending);
}

// A parameter at a time, so that no message is too long.
OptimizerBuffers Shards::gather() const {
  Ranks& ranks = *peers_.ranks();
  OptimizerBuffers others;
  for_each_dense_state(optimizer_, [&](const optim::ParameterState& state) {
    const auto owner = owners_.find(&state.parameter.impl());
    if (owner == owners_.end() || owner->second == 0) return;
    if (peers_.rank() == owner->second)
      ranks.wait(ranks.send(0, Channel::shards, encode_safetensors(state.buffers)));
    if (peers_.rank() == 0)
      others[&state] = decode_safetensors(ranks.receive(Channel::shards).bytes);
    peers_.any(true);
  });
  return others;
}

}  // namespace stretto::detail
