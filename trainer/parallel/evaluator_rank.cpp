#include "trainer/parallel/evaluator_rank.h"

#include "base/format.h"
#include "stretto/tensor/factories.h"
#include "trainer/loop/steps.h"
#include "trainer/parallel/messages.h"

namespace stretto::detail {
namespace {

constexpr const char* kHeartbeat = ".";

}  // namespace

// A checkpoint may count weights as scored whose scores had not come back.
EvaluatorLink::EvaluatorLink(State& state) : state_(state) { state.evaluated_batch = -1; }

void EvaluatorLink::poll() {
  collect();
  const parallel::World& world = state_.parallel.world;
  const double now = state_.timestamp.train_seconds;
  if (now - last_heartbeat_ < world.ranks()->timeout() / 10) return;
  world.ranks()->send(world.size() - 1, Channel::weights, kHeartbeat);
  last_heartbeat_ = now;
}

void EvaluatorLink::offer() {
  collect();
  if (busy_since_) return;
  const parallel::World& world = state_.parallel.world;
  world.ranks()->send(world.size() - 1, Channel::weights,
                      Letter<Timestamp>{state_.timestamp, evaluated_weights(state_)}.bytes());
  busy_since_ = state_.timestamp.train_seconds;
  state_.evaluated_batch = state_.timestamp.batch;
}

void EvaluatorLink::collect(bool waits) {
  if (!busy_since_) return;
  Ranks& ranks = *state_.parallel.world.ranks();
  const std::optional<Message> message =
      waits ? ranks.receive(Channel::scores) : ranks.try_receive(Channel::scores);
  if (!message && state_.timestamp.train_seconds - *busy_since_ > ranks.timeout())
    fail<Error>(
        "rank {}, the evaluator, has not answered for {} s. If it is only slow, raise the timeout.",
        ranks.place().size - 1, ranks.timeout());
  if (!message) return;
  busy_since_.reset();
  const auto [then, scores] = Letter<Timestamp>::from(*message);
  const Override time(state_.timestamp, then);
  state_.eval_metrics.clear();
  for (const auto& [name, value] : scores)
    state_.log(name, state_.eval_metrics[name] = value.item());
  dispatch(Event::eval_after_all, state_);
  flush_log(state_);
}

void EvaluatorLink::close() {
  collect(true);
  const parallel::World& world = state_.parallel.world;
  world.ranks()->wait(world.ranks()->send(world.size() - 1, Channel::weights, ""));
}

void serve_evaluations(State& state) {
  Ranks& ranks = *state.parallel.world.ranks();
  state.averaged_weights.clear();
  for (Message message; !(message = ranks.receive(Channel::weights)).bytes.empty();) {
    if (message.bytes == kHeartbeat) continue;
    Letter<Timestamp> letter = Letter<Timestamp>::from(message);
    state.model.module.load_state_dict(std::exchange(letter.tensors, {}));
    state.timestamp = letter.head;
    evaluate(state, Evaluators(state.eval));
    state.pending_log.clear();
    for (const auto& [name, value] : state.eval_metrics)
      letter.tensors[name] = scalar_tensor(value, DType::f64);
    ranks.wait(ranks.send(0, Channel::scores, letter.bytes()));
  }
}

}  // namespace stretto::detail
