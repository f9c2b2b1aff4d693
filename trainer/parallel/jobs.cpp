#include "trainer/parallel/jobs.h"

#include "base/format.h"
#include "stretto/tensor/factories.h"
#include "trainer/loop/phases.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// A server's worker computes gradients as usual, SAM's and clipping included, but applies none.
void drop_updates(const optim::Optimizer& optimizer) {
  for (optim::ParameterGroup& group : optimizer.groups()) {
    group.rule = std::make_shared<const optim::Rule>(
        optim::Rule{group.rule->name, [](const std::vector<optim::Update>& /*updates*/) {},
                    group.rule->sparse});
  }
}

void add_gradients(const State& state, NamedTensors& tensors) {
  const std::vector<Parameter> parameters = parameters_of(state.optimizer);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (const Tensor values = parameters[i].grad_values(); values.defined())
      tensors[gradient_name(i, "values")] = values;
    if (const RowGradient rows = parameters[i].sparse_grad(); rows.defined())
      tensors[gradient_name(i, "indices")] = rows.indices;
  }
  tensors.merge(buffers_of(state.model.module));
}

}  // namespace

std::string gradient_name(std::size_t parameter, const char* part) {
  return formatted("gradients/{}/{}", parameter, part);
}

bool has_server(const State& state) {
  return state.parallel.strategy == parallel::Strategy::parameter_server;
}

int64_t jobs_in_batch(const State& state) {
  return state.team->trainers.size() - (has_server(state) ? 1 : 0);
}

JobPlace place_of(const State& state, int64_t job) {
  const int64_t parts = jobs_in_batch(state);
  return {job / parts / state.batches_per_epoch(),
          job / parts % state.batches_per_epoch(),
          {job % parts, parts}};
}

Letter<JobReport> do_job(State& state, const Job& job, std::optional<Gossip>& gossip) {
  const auto [epoch, batch, shard] = place_of(state, job.number);
  const data::Portion own = state.train.portion(batch, shard);
  Letter<JobReport> report{{job.number}};
  if (own.size == 0) return report;
  scope().random = {
      .seed = state.seed, .step = job.number / shard.count, .first_sample = own.first};
  data::LoaderOptions at_once = state.train.options();
  at_once.prefetch = 0;  // the next job isn't known yet
  data::Epoch batches =
      data::Loader(state.train.dataset(), at_once).epoch(epoch, batch, *state.device, shard);
  if (gossip) gossip->receive_copies();
  const int64_t steps = state.optimizer.step_count();
  report.head.counts = load_and_train(state, batches, false);
  if (state.optimizer.step_count() > steps)
    report.head.loss_terms = state.model.loss_count(state.batch);
  for (const auto& [name, value] : state.train_metrics)
    report.tensors[kMetricPrefix + name] = scalar_tensor(value, DType::f64);
  if (gossip) gossip->send_copy();
  else if (report.head.loss_terms > 0) add_gradients(state, report.tensors);
  state.pending_log.clear();
  return report;
}

void work_on_jobs(State& state) {
  Ranks& ranks = *state.team->trainers.ranks();
  std::optional<Gossip> gossip;
  if (!has_server(state)) gossip.emplace(state);
  else drop_updates(state.optimizer);
  for (;;) {
    const auto [job, weights] = Letter<Job>::from(ranks.receive(Channel::jobs));
    if (job.number < 0) break;
    if (std::exchange(state.timestamp, job.now).epoch < job.now.epoch)
      dispatch(Event::epoch_end, state);
    if (!gossip) state.model.module.load_state_dict(weights);
    const Letter<JobReport> report = do_job(state, job, gossip);
    ranks.send(0, Channel::reports, report.bytes());
    if (report.head.counts.samples > 0) dispatch(Event::batch_end, state);
  }
  end_jobs(state, gossip);
}

void end_jobs(State& state, std::optional<Gossip>& gossip) {
  const parallel::World& world = state.team->trainers;
  world.ranks()->drain(Channel::reports);
  if (gossip) gossip->finish();
  else broadcast_weights(state, world);
  world.ranks()->wait_for_sends();
}

}  // namespace stretto::detail
