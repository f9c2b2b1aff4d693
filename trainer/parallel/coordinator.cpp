#include "trainer/parallel/coordinator.h"

#include <algorithm>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "trainer/loop/phases.h"
#include "trainer/parallel/gradient_sum.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

// Rank 0 gossips too, and hands out work only between its own jobs.
constexpr int64_t kGossipJobsAhead = 3;

// Each report weighs as much as its loss has terms.
double weight_of(const Letter<JobReport>& report, const std::vector<Letter<JobReport>>& reports) {
  int64_t terms = 0;
  for (const Letter<JobReport>& other : reports) terms += other.head.loss_terms;
  return static_cast<double>(report.head.loss_terms) / static_cast<double>(terms);
}

void set_mean_gradients(const State& state, const std::vector<Letter<JobReport>>& reports) {
  const std::vector<Parameter> parameters = parameters_of(state.optimizer);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Tensor dense;
    std::vector<RowGradient> rows;
    for (const Letter<JobReport>& report : reports) {
      const auto values = report.tensors.find(gradient_name(i, "values"));
      if (values == report.tensors.end()) continue;
      const Tensor part = values->second * weight_of(report, reports);
      if (const auto indices = report.tensors.find(gradient_name(i, "indices"));
          indices != report.tensors.end())
        rows.push_back({indices->second, part});
      else dense = dense.defined() ? dense.add_(part) : part;
    }
    if (rows.empty()) parameters[i].set_grad(dense);
    else set_row_gradient(parameters[i], rows);
  }
}

}  // namespace

Coordinator::Coordinator(State& state)
    : state_(state),
      ranks_(*state.team->trainers.ranks()),
      next_job_(
          (state.timestamp.epoch * state.batches_per_epoch() + state.timestamp.batch_in_epoch) *
          jobs_in_batch(state)),
      last_report_(state.team->trainers.size(), state.timestamp.train_seconds) {
  if (!has_server(state)) gossip_.emplace(state);
}

bool Coordinator::has_jobs_left() const {
  const Time end = state_.clock().resolve(state_.max_duration);
  const Timestamp& now = state_.timestamp;
  const int64_t ahead = next_job_ / jobs_in_batch(state_) - now.epoch * state_.batches_per_epoch() -
                        now.batch_in_epoch;
  return end.unit != TimeUnit::batch || static_cast<double>(now.batch + ahead) < end.value;
}

void Coordinator::give_jobs() {
  for (int rank = 1; rank < state_.team->trainers.size(); ++rank) {
    int64_t held = std::count_if(assigned_.begin(), assigned_.end(),
                                 [&](const auto& job) { return job.second.rank == rank; });
    for (; held < (gossip_ ? kGossipJobsAhead : 1) && has_jobs_left(); ++held) {
      assigned_[next_job_] = {rank, state_.timestamp.batch};
      ranks_.send(rank, Channel::jobs,
                  Letter<Job>{{next_job_++, state_.timestamp},
                              gossip_ ? NamedTensors() : state_.model.module.state_dict()}
                      .bytes());
    }
  }
}

void Coordinator::note(const Message& message) {
  last_report_[message.from] = state_.timestamp.train_seconds;
  arrived_.push_back(Report::from(message));
  if (gossip_) assigned_.erase(arrived_.back().head.number);
}

// A server keeps a place in this step for each gradient that would be too stale in the next.
std::optional<Coordinator::Report> Coordinator::take_report(int64_t places_left) {
  const auto is_due = [&](const auto& job) {
    return !gossip_ && state_.timestamp.batch - job.second.step >= state_.parallel.max_staleness;
  };
  const bool has_room = std::count_if(assigned_.begin(), assigned_.end(), is_due) < places_left;
  const auto found = std::find_if(arrived_.begin(), arrived_.end(), [&](const Report& report) {
    return has_room || is_due(*assigned_.find(report.head.number));
  });
  if (found == arrived_.end()) return std::nullopt;
  Report report = std::move(*found);
  arrived_.erase(found);
  if (const auto job = assigned_.extract(report.head.number))
    staleness_ = std::max(staleness_, state_.timestamp.batch - job.mapped().step);
  return report;
}

Coordinator::Report Coordinator::next_report(int64_t places_left) {
  for (;;) {
    while (const std::optional<Message> message = ranks_.try_receive(Channel::reports))
      note(*message);
    give_jobs();
    if (std::optional<Report> report = take_report(places_left)) return *std::move(report);
    if (gossip_ && has_jobs_left()) return do_job(state_, {next_job_++, state_.timestamp}, gossip_);
    note(ranks_.receive(Channel::reports));
  }
}

// Nobody waits for a gossiping rank, so nothing else would notice that it has stopped.
void Coordinator::check_pace() const {
  for (const auto& [number, job] : assigned_) {
    if (gossip_ && state_.timestamp.train_seconds - last_report_[job.rank] > ranks_.timeout())
      fail<Error>("rank {} has not answered for {} s. If it is only slow, raise the timeout.",
                  job.rank, ranks_.timeout());
  }
}

void Coordinator::apply(const std::vector<Report>& reports) {
  state_.train_metrics.clear();
  for (const Report& report : reports) {
    for (const auto& [name, value] : report.tensors) {
      if (name.starts_with(kMetricPrefix))
        state_.train_metrics[name.substr(std::strlen(kMetricPrefix))] +=
            value.item() * weight_of(report, reports);
    }
  }
  if (gossip_) return;
  // SAM asks for the gradient again, and the workers' is already the one from uphill.
  const auto set_gradients = [&] { set_mean_gradients(state_, reports); };
  set_gradients();
  state_.optimizer.step(set_gradients);
  for (const auto& [name, values] : buffers_of(state_.model.module))
    values.copy_(reports.back().tensors.at(name));
}

BatchCounts Coordinator::step() {
  BatchCounts counts;
  std::vector<Report> reports;
  staleness_ = 0;
  for (int64_t left = jobs_in_batch(state_); left > 0; --left) {
    Report report = next_report(left);
    counts += report.head.counts;
    if (report.head.loss_terms > 0) reports.push_back(std::move(report));
  }
  check_pace();
  set_learning_rate(state_);
  if (!reports.empty()) apply(reports);
  state_.train_metrics.try_emplace("train/loss", NAN);
  log_step(state_);
  if (!gossip_) state_.log("staleness", static_cast<double>(staleness_));
  return counts;
}

void Coordinator::finish() {
  for (int rank = 1; rank < state_.team->trainers.size(); ++rank)
    ranks_.send(rank, Channel::jobs, Letter<Job>{}.bytes());
  end_jobs(state_, gossip_);
  if (gossip_) state_.evaluated_batch = -1;  // the mean of the copies has not been scored
}

}  // namespace stretto::detail
