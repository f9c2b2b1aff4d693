// The callbacks, loggers and metrics that a recipe can name.
#include "recipes/catalogue.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/loggers.h"
#include "stretto/trainer/profiler.h"

namespace stretto::recipe {
namespace {

constexpr Key kDirection{"lower_is_better", "null",
                         "by default, whether the name is that of a loss or an error"};
constexpr const char* kMonitorHelp = "the metric to judge, such as eval/accuracy";

template <class Made>
Made made_plain(const Setting& /*keys*/) {
  return Made();
}

std::optional<bool> direction(const Setting& k) {
  return k["lower_is_better"].is_null() ? std::nullopt
                                        : std::optional(k["lower_is_better"].boolean());
}

}  // namespace

std::vector<CallbackEntry> builtin_callbacks() {
  using namespace callbacks;
  return {
      {{"speed_monitor",
        "logs the throughput",
        {{"window_size", "100", "batches to average over"}}},
       [](const Setting& k) { return SpeedMonitor(k["window_size"].integer(1)); }},
      {{"lr_monitor", "logs each parameter group's rate"}, made_plain<LRMonitor>},
      {{"memory_monitor", "logs the allocator's counters"}, made_plain<MemoryMonitor>},
      {{"gradient_norm_monitor", "logs the gradients' joint norm"},
       made_plain<GradientNormMonitor>},
      {{"nan_monitor", "fails the run at a loss that isn't finite"}, made_plain<NaNMonitor>},
      {{"early_stopper",
        "stops when a metric no longer improves",
        {{"monitor", "eval/loss", kMonitorHelp},
         {"patience", "1ep", "how old the best value may get"},
         {"min_delta", "0", "the least change that counts"},
         kDirection}},
       [](const Setting& k) {
         return EarlyStopper(
             {k["monitor"].string(), k["patience"].time(), k["min_delta"].real(), direction(k)});
       }},
      {{"threshold_stopper",
        "stops when a metric is good enough",
        {{"monitor", kRequired, kMonitorHelp},
         {"threshold", kRequired, "the value to get past"},
         {"stop_on_batch", "false", "whether a training metric is judged after each batch"},
         kDirection}},
       [](const Setting& k) {
         return ThresholdStopper({k["monitor"].string(), k["threshold"].real(),
                                  k["stop_on_batch"].boolean(), direction(k)});
       }},
      {{"profiler",
        "prints the time by op and by event, and writes trace.json",
        {{"skip", "2", "batches to let pass first"}, {"batches", "10", "batches to time"}}},
       [](const Setting& k) { return Profiler({k["skip"].integer(), k["batches"].integer(1)}); }},
  };
}

std::vector<LoggerEntry> builtin_loggers() {
  return {
      {{"progress_bar", "shows progress on standard error"},
       [](const Setting& /*keys*/, const std::string& /*folder*/) { return ProgressBar(); }},
      {{"tensorboard", "writes the run folder's tensorboard/"},
       [](const Setting& /*keys*/, const std::string& folder) {
         return TensorBoardLogger(folder + "/tensorboard");
       }},
  };
}

std::vector<MetricEntry> builtin_metrics() {
  using namespace metrics;
  return {
      {{"accuracy", "how often the likeliest class is the label"}, made_plain<Accuracy>},
      {{"top_k_accuracy", "how often one of the k likeliest is", {{"k", "5", "how many"}}},
       [](const Setting& k) { return TopKAccuracy(k["k"].integer(1)); }},
      {{"cross_entropy", "against the true labels"}, made_plain<CrossEntropy>},
      {{"perplexity", "e to the cross-entropy"}, made_plain<Perplexity>},
      {{"f1", "of class 1 for two classes; otherwise the mean over the classes"}, made_plain<F1>},
      {{"dice", "the mean F1 of the classes other than the background"}, made_plain<Dice>},
      {{"miou", "the mean intersection over union"}, made_plain<MeanIoU>},
      {{"matthews", "Matthews' correlation"}, made_plain<Matthews>},
      {{"rmse", "the root of the mean squared error"}, made_plain<RMSE>},
      {{"mae", "the mean absolute error"}, made_plain<MAE>},
      {{"pearson", "the linear correlation"}, made_plain<Pearson>},
      {{"spearman", "the correlation of the ranks"}, made_plain<Spearman>},
  };
}

}  // namespace stretto::recipe
