// Callbacks that watch a run, or stop it.
#pragma once

#include <deque>

#include "stretto/trainer/state.h"

namespace stretto {

/// The most memory that this process has had resident, in MiB.
double peak_rss_mb();

namespace callbacks {

/// Logs batches, samples and tokens a second over the latest batches, evaluation left out.
class SpeedMonitor final : public Callback {
 public:
  explicit SpeedMonitor(int64_t window_size = 100);
  void on(Event event, State& state) override;

 private:
  int64_t window_size_;
  std::deque<Timestamp> history_;
};

/// Logs the rate that each parameter group used, as "lr/group0" or "lr/PHASE/group0" and so on.
struct LRMonitor final : Callback {
  void on(Event event, State& state) override;
};

/// Logs the allocator's counters and the process's peak, in MiB.
struct MemoryMonitor final : Callback {
  void on(Event event, State& state) override;
};

/// Logs the joint L2 norm of the gradients, after algorithms such as clipping, for each phase.
struct GradientNormMonitor final : Callback {
  void on(Event event, State& state) override;
};

/// Throws when a loss is NaN or infinite, before the update that it would spoil.
struct NaNMonitor final : Callback {
  void on(Event event, State& state) override;
};

/// The base of the callbacks that judge one metric, such as "eval/accuracy" or "train/loss".
class MetricWatcher : public Callback {
 public:
  void on(Event event, State& state) final;

 protected:
  /// By default, lower is better if the name has "loss", "error", "entropy", "perplexity", "rmse"
  /// or "mae" in it. A training metric is judged after each epoch, or after each batch.
  MetricWatcher(std::string monitor, std::optional<bool> lower_is_better, bool on_each_batch);
  /// Both the score and what `as_score` gives are higher when better.
  virtual void judge(double score, State& state) = 0;
  double as_score(double value) const { return lower_is_better_ ? -value : value; }
  virtual void end_fit(State& /*state*/) {}  ///< At `fit_end`.

 private:
  std::string monitor_;
  bool lower_is_better_;
  bool on_each_batch_;
  bool is_standalone_ = false;
};

/// The settings of `EarlyStopper`.
struct EarlyStopperOptions {
  std::string monitor = "eval/loss";
  Time patience = 1_ep;
  double min_delta = 0;  ///< How much better a value must be to count as better.
  std::optional<bool> lower_is_better;
  bool keep_best =
      false;  ///< Whether the run ends with the weights of the best value, and not the last.
};
void fields(EarlyStopperOptions& o, Fields& list);

/// Stops the run once the best value is more than `patience` old.
class EarlyStopper final : public MetricWatcher {
 public:
  explicit EarlyStopper(const EarlyStopperOptions& options = {});
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

 private:
  void judge(double score, State& state) override;
  void end_fit(State& state) override;

  NamedTensors best_weights_;
  EarlyStopperOptions options_;
  double best_ = -std::numeric_limits<double>::infinity();
  double best_time_ = 0;
};

/// Ends the run with the weights of its best evaluation, which are then scored once more. A tie
/// goes to the lower "eval/loss". Until then they wait in the run's folder, or without one in
/// memory. It logs "best_batch", and as "best_of" how many evaluations it chose from.
/// Checkpoints keep the last weights.
class BestWeights final : public Callback {
 public:
  /// Lower is better if the metric is named as a loss or an error.
  explicit BestWeights(std::string monitor = "eval/loss") : monitor_(std::move(monitor)) {}

  void on(Event event, State& state) override;
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

  void restore(State& state);  ///< The Trainer calls it after the last evaluation and checkpoint.

 private:
  struct Record {
    double score = -std::numeric_limits<double>::infinity();
    double negative_loss = 0;
    double batch = -1;
  };

  void start(const State& state);
  void judge(const State& state);
  void set_aside(const State& state);

  std::string monitor_;
  Record best_;
  double evaluations_ = 0;
  bool model_is_best_ = false;  // then nothing is set aside until the next batch
  bool has_started_ = false;
  bool is_judging_ = false;
  NamedTensors in_memory_;
};

/// The settings of `ThresholdStopper`.
struct ThresholdStopperOptions {
  std::string monitor;
  double threshold = 0;
  bool stop_on_batch = false;
  std::optional<bool> lower_is_better;
};
void fields(ThresholdStopperOptions& o, Fields& list);

/// Stops the run once a metric is strictly past a threshold.
class ThresholdStopper final : public MetricWatcher {
 public:
  explicit ThresholdStopper(const ThresholdStopperOptions& options)
      : MetricWatcher(options.monitor, options.lower_is_better, options.stop_on_batch),
        threshold_(options.threshold) {}

 private:
  void judge(double score, State& state) override;

  double threshold_;
};

}  // namespace callbacks
}  // namespace stretto
