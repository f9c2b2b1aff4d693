#include "trainer/parallel/gossip.h"

#include "stretto/autograd/ops.h"
#include "trainer/parallel/messages.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// A rank that receives nothing for long stops sending before its copy counts for nothing.
constexpr double kLeastWeight = 0.2;

bool is_neighbour(parallel::Topology topology, int ahead, int size) {
  if (topology == parallel::Topology::ring) return ahead == 1 || ahead == size - 1;
  return topology == parallel::Topology::complete || (ahead & (ahead - 1)) == 0;
}

}  // namespace

Gossip::Gossip(const State& state) : world_(state.team->trainers), model_(state.model.module) {
  for (int ahead = 1; ahead < world_.size(); ++ahead) {
    if (is_neighbour(state.parallel.topology, ahead, world_.size()))
      neighbours_.push_back({(world_.rank() + ahead) % world_.size()});
  }
}

void Gossip::receive_copies() {
  while (const std::optional<Message> message = world_.ranks()->try_receive(Channel::gossip))
    blend(*message);
}

void Gossip::blend(const Message& message) {
  const auto [weight, theirs] = Letter<double>::from(message);
  weight_ += weight;
  for (const auto& [name, own] : model_.state_dict()) {
    if (is_floating(own.dtype())) own.lerp_(theirs.at(name).to(own.device()), weight / weight_);
  }
}

void Gossip::send_copy() {
  Neighbour& next = neighbours_[sends_++ % neighbours_.size()];
  if (weight_ < 2 * kLeastWeight || !next.has_last_message()) return;
  weight_ /= 2;
  next.has_last_message = world_.ranks()->send(
      next.rank, Channel::gossip, Letter<double>{weight_, model_.state_dict()}.bytes());
}

void Gossip::finish() {
  world_.ranks()->drain(Channel::gossip, [this](const Message& message) { blend(message); });
  for (const auto& [name, own] : model_.state_dict()) {
    if (is_floating(own.dtype())) world_.all_reduce(own.mul_(weight_ / world_.size()));
  }
}

}  // namespace stretto::detail
