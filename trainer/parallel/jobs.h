// In an asynchronous run each batch is cut into a job for each computing rank, but any rank may do
// any job. So a slow rank does fewer, and still every sample is used once.
#pragma once

#include "trainer/loop/steps.h"
#include "trainer/parallel/gossip.h"
#include "trainer/parallel/messages.h"

namespace stretto::detail {

// It comes with a parameter server's weights.
struct Job {
  int64_t number = -1;  // none ends the run
  Timestamp now;
};

// It comes with the training metrics and, for a parameter server, the gradients and buffers.
struct JobReport {
  int64_t number;
  BatchCounts counts;
  int64_t loss_terms = 0;  // 0 if there is no gradient
};

constexpr const char* kMetricPrefix = "metrics/";
std::string gradient_name(std::size_t parameter, const char* part);

bool has_server(const State& state);
int64_t jobs_in_batch(const State& state);
// Where a job's samples are.
struct JobPlace {
  int64_t epoch;
  int64_t batch_in_epoch;
  data::Shard shard;
};
JobPlace place_of(const State& state, int64_t job);

// Trains on the job's samples with the state's own optimizer, and leaves the clock alone.
Letter<JobReport> do_job(State& state, const Job& job, std::optional<Gossip>& gossip);
// A worker's whole `fit`.
void work_on_jobs(State& state);
// Every rank calls this last, and gets the final weights.
void end_jobs(State& state, std::optional<Gossip>& gossip);

}  // namespace stretto::detail
