// Rank 0 of an asynchronous run. It hands out the jobs, and each batch's worth of finished ones is
// one step on the run's clock, so logs, evaluation and checkpoints work as in any run.
#pragma once

#include <deque>

#include "trainer/parallel/jobs.h"

namespace stretto::detail {

class Coordinator {
 public:
  explicit Coordinator(State& state);

  BatchCounts step();
  void finish();

 private:
  struct Assignment {
    int rank;
    int64_t step;  // when it was given
  };
  using Report = Letter<JobReport>;

  bool has_jobs_left() const;
  void give_jobs();
  void note(const Message& message);
  std::optional<Report> take_report(int64_t places_left);
  Report next_report(int64_t places_left);
  void check_pace() const;
  void apply(const std::vector<Report>& reports);

  State& state_;
  Ranks& ranks_;
  std::optional<Gossip> gossip_;
  int64_t next_job_;
  std::map<int64_t, Assignment> assigned_;  // until its report is taken
  std::deque<Report> arrived_;
  std::vector<double> last_report_;  // from each rank, in seconds of training
  int64_t staleness_ = 0;
};

}  // namespace stretto::detail
