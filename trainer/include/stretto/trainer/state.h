#pragma once

#include "stretto/data/loader.h"
#include "stretto/nn/surgery.h"
#include "stretto/optim/optimizer.h"
#include "stretto/optim/schedulers.h"
#include "stretto/tensor/scope.h"
#include "stretto/trainer/callback.h"
#include "stretto/trainer/checkpointer.h"
#include "stretto/trainer/model.h"
#include "stretto/trainer/phase.h"
#include "stretto/trainer/strategy.h"

namespace stretto {

namespace detail {
class Team;
}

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

/// How the Trainer measures and cuts a batch. Replace any for batches of another form.
struct BatchRules {
  std::function<int64_t(const Batch&)> count_samples = &Batch::size;
  /// By default the sum of "lengths", or 0 if the batch has none.
  std::function<int64_t(const Batch&)> count_tokens = [](const Batch& batch) {
    return batch.contains("lengths") ? batch["lengths"].sum().item<int64_t>() : 0;
  };
  /// The samples from `begin` up to, but without, `end`.
  std::function<Batch(const Batch&, int64_t begin, int64_t end)> slice = &Batch::slice;
};

/// As `microbatch_size`: start with the whole batch, and halve whenever memory runs out. If one
/// sample is too much, switch `recompute_activations` on.
inline constexpr int64_t kAutoMicrobatch = -1;

/// How the model is scored at each `eval_interval`.
enum class EvalMode : std::uint8_t {
  in_line,    ///< Training stops meanwhile.
  snapshots,  ///< The weights go to `save_folder` in the background, for `stretto score`.
  rank,       ///< The last rank does nothing else. While it is busy, it is sent no new weights.
};

/// What a run's time_to_accuracy.json records.
struct Goal {
  std::string metric = "eval/accuracy";
  std::vector<double> thresholds;       ///< When each was first reached.
  std::vector<double> times;            ///< The metric after so many seconds.
  std::optional<bool> lower_is_better;  ///< By default, whether it is named as a loss or an error.
  bool stop = false;                    ///< Whether the run ends at the hardest threshold.
};

/// The pretrained weights that a run starts from.
struct BaseModel {
  std::string name;      ///< A hub's name, or a folder.
  std::string revision;  ///< The hub's commit, if it is known.
  std::string digest;    ///< Tells these weights from any others.
};

/// All that describes a run. Only `model` must be given.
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
  Time eval_interval = 1_ep;        ///< Evaluation also ends each `fit`. Zero means never.
  double scale_schedule_ratio = 1;  ///< Multiplies `max_duration` and the schedule's times.
  int64_t iteration_epochs =
      0;  ///< If positive, the `iteration_` events come every so many epochs.
  int64_t train_subset_num_batches = 0;  ///< If positive, the most batches in an epoch.
  int64_t eval_subset_num_batches = 0;
  EvalMode eval_mode = EvalMode::in_line;
  Goal time_to_accuracy;

  std::optional<Device> device;  ///< The model is moved there. By default, where it is already.
  Precision precision = Precision::fp32;
  int64_t microbatch_size = 0;         ///< Samples to compute at once; 0 means the whole batch.
  bool recompute_activations = false;  ///< Saves memory, at the cost of a second forward pass.
  BatchRules batch_rules;
  parallel::Options parallel;  ///< Only rank 0 keeps its loggers, and writes `save_folder`.

  std::string save_folder;    ///< If given, the run's folder: metrics, checkpoints and the model.
  Time save_interval = 1_ep;  ///< A checkpoint also ends each `fit`. Zero means never.
  int64_t save_num_checkpoints_to_keep = -1;  ///< The latest so many; -1 keeps all.
  bool save_weights_only = false;
  bool save_overwrite = false;  ///< Whether an earlier run in the folder may be replaced.
  std::map<std::string, std::string> save_files;  ///< Further files for it: names and contents.
  bool autoresume = false;  ///< Resume from the latest checkpoint, if there is one.
  std::string load_path;    ///< Otherwise start from this checkpoint, or a run folder's latest.
  std::string load_bytes;   ///< Or from what `Trainer::checkpoint_bytes` returned.
  bool load_weights_only = false;
  /// Replays the surgery that a checkpoint records. The Trainer's own algorithms add theirs.
  nn::SurgeryRegistry surgeries;

  std::uint64_t seed = 0;

  /// For several outputs, losses or optimizers. By default one, of `model` and `optimizer`.
  std::vector<Phase> phases;
  /// Takes the place of `parallel.strategy`. Like `parallel`, it is read when the Trainer is made.
  std::optional<Handle<TrainingStrategy>> strategy;
  /// Takes the place of `save_folder`, and follows `save_interval` and `autoresume`.
  std::optional<Handle<Checkpointer>> checkpointer;
  /// If given, `model` holds this base's weights. Checkpoints and the run's model.safetensors then
  /// leave out the parameters that have stayed frozen, and load only on top of the same base.
  std::optional<BaseModel> base_model;
  /// Whether each step reaches the GPU as one CUDA graph. It is meant for small models, and takes
  /// one GPU. Another thread that allocates or reads there waits until the step has been launched.
  bool cuda_graph = false;
};

/// How far `amp_fp16` scales the loss up, so that small gradients don't round to zero.
struct LossScale {
  double factor = 65536;
  int64_t clean_steps = 0;  ///< Since it last changed.
};

/// Everything about a run. Callbacks may change any of it, options included.
struct State : TrainerOptions {
  explicit State(TrainerOptions options) : TrainerOptions(std::move(options)) {}

  Timestamp timestamp;
  Batch batch;            ///< From `before_forward` to `after_backward`, the microbatch.
  Tensor outputs;         ///< The main output.
  Targets loss_targets;   ///< What the loss sees. Metrics keep the batch's own labels.
  Tensor loss;            ///< What the microbatch adds to the batch's mean; later, that mean.
  std::string evaluator;  ///< The name of the one that is running.
  Scalars train_metrics;  ///< Of the latest batch.
  Scalars eval_metrics;   ///< Of the latest evaluation.
  Scalars pending_log;    ///< What `log` has collected for the next record.

  /// If not empty, a state dict that replaces the model's in evaluation, in prediction and in
  /// the run's model.safetensors.
  NamedTensors averaged_weights;

  /// Those that hold the other parts of each batch. In an asynchronous run, this process alone.
  parallel::World peers;
  std::shared_ptr<detail::Team> team;  ///< For the Trainer's own use.

  LossScale loss_scale;
  int64_t auto_train_microbatch = 0;  ///< What `kAutoMicrobatch` has come down to; 0 if it hasn't.
  int64_t auto_eval_microbatch = 0;
  int64_t evaluated_batch = -1;  ///< When `fit` last evaluated.

  bool stop_requested = false;   ///< Ends the run after this batch, as if its time were up.
  bool pause_requested = false;  ///< Saves a checkpoint after this batch, and returns from `fit`.

  /// The name of the phase that is running. In training, `optimizer` is that phase's meanwhile.
  std::string phase;
  NamedTensors named_outputs;  ///< What a phase's `forward` gave, other than the main output.
  /// Whether `precision` was given as `automatic`. It now holds the choice, or that of the run that
  /// was resumed.
  bool chooses_precision = false;

  /// Each phase's own optimizer under the phase's name, and `optimizer`, if defined, under "".
  std::map<std::string, optim::Optimizer> optimizers() const;
  /// Adds a number to the record of this batch or evaluation.
  void log(const std::string& name, double value) { pending_log[name] = value; }
  /// Without a `train` loader, `train_subset_num_batches`, or else so many that the epoch never
  /// ends.
  int64_t batches_per_epoch() const;
  /// Compares the timestamp with times in any unit.
  Clock clock() const { return {timestamp, max_duration, batches_per_epoch()}; }
};

}  // namespace stretto
