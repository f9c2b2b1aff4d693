#pragma once

#include "stretto/data/loader.h"
#include "stretto/optim/optimizer.h"
#include "stretto/optim/schedulers.h"
#include "stretto/trainer/callback.h"
#include "stretto/trainer/model.h"

namespace stretto {

/// Data to score the model on. Its results are logged as "NAME/loss" and so on.
struct Evaluator {
  std::string name;
  data::Loader loader;
};

/// A list of evaluators. A loader alone makes one named "eval".
struct Evaluators : std::vector<Evaluator> {
  using std::vector<Evaluator>::vector;
  Evaluators(data::Loader loader) : std::vector<Evaluator>{{"eval", std::move(loader)}} {}
};

struct TrainerOptions {
  Model model;
  data::Loader train;
  Evaluators eval;
  optim::Optimizer optimizer;  ///< By default DecoupledSGDW with a rate of 0.1, as in Composer.
  optim::Scheduler scheduler;  ///< Constant by default.
  std::vector<Handle<Algorithm>> algorithms;
  std::vector<Handle<Callback>> callbacks;
  std::vector<Handle<Logger>> loggers;  ///< None by default: the library prints nothing unasked.
  Time max_duration = 1_ep;
  Time eval_interval = 1_ep;             ///< Evaluation also ends each `fit`. Zero means never.
  int64_t microbatch_size = 0;           ///< Samples to compute at once; 0 means the whole batch.
  int64_t train_subset_num_batches = 0;  ///< If positive, the most batches in an epoch.
  int64_t eval_subset_num_batches = 0;
  std::uint64_t seed = 0;
};

/// Everything about a run. Callbacks may change any of it, options included.
struct State : TrainerOptions {
  explicit State(TrainerOptions options) : TrainerOptions(std::move(options)) {}

  Timestamp timestamp;
  Batch batch;  ///< From `before_forward` to `after_backward`, the microbatch.
  Tensor outputs;
  Targets loss_targets;   ///< What the loss sees. Metrics keep the batch's own labels.
  Tensor loss;            ///< The microbatch's share of the batch's mean; after those, that mean.
  Scalars train_metrics;  ///< Of the latest batch.
  Scalars eval_metrics;   ///< Of the latest evaluation.
  Scalars pending_log;    ///< What `log` has collected for the next record.
  bool stop_requested = false;  ///< Ends `fit` after this batch.

  /// Adds a number to the record of this batch or evaluation.
  void log(const std::string& name, double value) { pending_log[name] = value; }
  int64_t batches_per_epoch() const;
  Clock clock() const { return {timestamp, max_duration, batches_per_epoch()}; }
};

}  // namespace stretto
