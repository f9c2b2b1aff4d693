// The callbacks, loggers and metrics that a recipe can name.
#include "recipes/entries/entries.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/loggers.h"
#include "stretto/trainer/profiler.h"

namespace stretto::recipe {
namespace {

// The options of a class whose constructor takes one count.
struct CountKey {
  const char* name;
  const char* help;
  int64_t value;
  operator int64_t() const { return value; }
};

void fields(CountKey& o, Fields& list) { list.add(o.name, o.value, o.help).at_least(1); }

// By now the class has its number: see `make_metric`.
struct F1Keys {
  std::optional<int64_t> positive;

  operator metrics::F1() const {
    metrics::F1 metric;
    metric.positive = positive;
    return metric;
  }
};

void fields(F1Keys& o, Fields& list) {
  list.add("positive", o.positive, "the name of the class to score").at_least(0);
}

}  // namespace

void add_listeners(Catalogue& c) {
  using namespace callbacks;
  c.add_callback<SpeedMonitor>("speed_monitor", "logs the throughput",
                               CountKey{"window_size", "batches to average over", 100});
  c.add_callback<LRMonitor>("lr_monitor", "logs each parameter group's rate");
  c.add_callback<MemoryMonitor>("memory_monitor", "logs the allocator's counters");
  c.add_callback<GradientNormMonitor>("gradient_norm_monitor", "logs the gradients' joint norm");
  c.add_callback<NaNMonitor>("nan_monitor", "fails the run at a loss that isn't finite");
  c.add_callback<EarlyStopper, EarlyStopperOptions>("early_stopper",
                                                    "stops when a metric no longer improves");
  c.add_callback<ThresholdStopper, ThresholdStopperOptions>("threshold_stopper",
                                                            "stops when a metric is good enough");
  c.add_callback<Profiler, ProfilerOptions>(
      "profiler", "prints the time by op and by event, and writes trace.json");

  c.add_logger("progress_bar", "shows progress on standard error",
               [](NoOptions /*options*/, const std::string& /*folder*/) { return ProgressBar(); });
  c.add_logger("tensorboard", "writes the run folder's tensorboard/",
               [](NoOptions /*options*/, const std::string& folder) {
                 return TensorBoardLogger(folder + "/tensorboard");
               });

  using namespace metrics;
  c.add_metric<Accuracy>("accuracy", "how often the likeliest class is the label");
  c.add_metric<TopKAccuracy>("top_k_accuracy", "how often one of the k likeliest is",
                             CountKey{"k", "how many", 5});
  c.add_metric<CrossEntropy>("cross_entropy", "against the true labels");
  c.add_metric<Perplexity>("perplexity", "e to the cross-entropy");
  c.add_metric<F1, F1Keys>(
      "f1", "of the positive class; by default the second of two, or the mean over more");
  c.add_metric<BalancedAccuracy>("balanced_accuracy", "the mean of the classes' recalls");
  c.add_metric<RocAuc>("roc_auc", "how often a positive sample outranks a negative one");
  c.add_metric<AveragePrecision>("average_precision", "the mean precision at the positive samples");
  c.add_metric<Dice>("dice", "the mean F1 of the classes other than the background");
  c.add_metric<MeanIoU>("miou", "the mean intersection over union");
  c.add_metric<Matthews>("matthews", "Matthews' correlation");
  c.add_metric<RMSE>("rmse", "the root of the mean squared error");
  c.add_metric<MAE>("mae", "the mean absolute error");
  c.add_metric<Pearson>("pearson", "the linear correlation");
  c.add_metric<Spearman>("spearman", "the correlation of the ranks");
}

}  // namespace stretto::recipe
