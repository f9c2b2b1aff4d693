// Evaluation on a rank that does nothing else. It receives weights, and sends back only scores.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto::detail {

// Rank 0's end.
class EvaluatorLink {
 public:
  explicit EvaluatorLink(State& state);

  // Sends the weights, unless the evaluator is still busy.
  void offer();
  // Logs the scores, if they have come, under the time of their weights.
  void collect(bool waits = false);
  // Collects, and sends heartbeats, so that an idle evaluator knows that rank 0 hasn't stalled.
  void poll();
  void close();

 private:
  State& state_;
  std::optional<double> busy_since_;  // in seconds of training
  double last_heartbeat_ = 0;
};

// The evaluator's whole `fit`.
void serve_evaluations(State& state);

}  // namespace stretto::detail
